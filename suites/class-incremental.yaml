# PyCIL's methods with exemplars and growing networks, on a shortened protocol that a CPU can run.
# cifar.yaml has the full protocol. Nothing is tuned: rows have their authors' settings, and their later stages and the
# falls of their learning rates move in proportion to the passes.
name: class-incremental
seeds: {from: 1, count: 3}

x-sgd: &sgd
  optimizer: sgd
  lr: 0.1
  momentum: 0.9
  weight_decay: 2e-4
  schedule: {use: step, unit: epoch, milestones: [80, 120], out_of: 170}

benchmarks:
  - name: cifar-100-subset
    note: "A shortened protocol: 25 of the 100 classes, ResNet-8 in place of ResNet-32, and 8 passes in batches of 32 where PyCIL makes 170 in batches of 128. Its scores cannot be compared with published ones."
    stream: {use: class-split, dataset: cifar-100, order: content, class_order: 1993, normalize: true, classes_per_task: 5, tasks: 5, batch_size: 32}
    protocol:
      epochs: 8
      classes: seen
      augment: [{use: RandomCrop, size: 32, padding: 4}, RandomHorizontalFlip, {use: ColorJitter, brightness: 0.247}]
    # As in PyCIL, the store ends with 20 exemplars of each class.
    defaults: {network: {use: resnet-32, blocks: 1}, buffer: 500}
    score: last
    metrics: [pooled-accuracy, average-incremental-accuracy, forgetting]
    learners:
      - {name: fine-tuning, use: backprop, <<: *sgd, renew_optimizer: true, loss_over: task, boundaries: true}
      - herded-replay
      - {use: icarl, <<: *sgd, shuffled: true, form: pycil, temperature: 2}
      - bic
      - weight-aligning
      - lucir
      - podnet
      - dynamic-expansion
      - foster
      - memo
