# Class-incremental CIFAR from scratch, under the full protocols of Mammoth and of PyCIL.
# It is unpublished: it needs a GPU, and no run of it has been finished.
# The sequential benchmarks have ResNet-18 and 50 passes, as in Buzzega et al. (2020) and Boschini et al. (2023).
# A number in a row's name is its buffer. Here `strength` is twice their lambda, and `weight_decay` twice their wd.
name: cifar
seeds: {from: 1, count: 3}

x-stream: &stream {use: class-split, order: content, normalize: true, batch_size: 32}
x-protocol: &protocol {epochs: 50, augment: [{use: RandomCrop, size: 32, padding: 4}, RandomHorizontalFlip]}
x-training: &training {network: resnet-18, optimizer: sgd, lr: 0.03, replay: 32}
x-metrics: &metrics [average-accuracy, {use: average-accuracy, name: task-il, task_labels: true}]
x-source: &source {source: "Buzzega et al. (2020), table 2", seeds: 10, spread: standard-deviation, percent: true}

# PyCIL's have ResNet-32, 170 passes and 2,000 exemplars. B50 Inc10 means 50 classes first, and then 10 at a time.
# Every row makes the same passes, where the authors of LUCIR and PODNet make 160, and PyCIL's replay 70.
# FOSTER's published value was made with AutoAugment and Cutout, which no row has here.
x-pycil-stream: &pycil-stream {<<: *stream, dataset: cifar-100, class_order: 1993, classes_per_task: 10, batch_size: 128}
x-first-task: &first-task
  first_task: {epochs: 200, weight_decay: 5e-4, schedule: {use: step, unit: epoch, milestones: [60, 120, 170]}}
x-rows:
  - &fine-tuning
    name: fine-tuning
    use: backprop
    <<: &sgd {network: resnet-32, optimizer: sgd, lr: 0.1, momentum: 0.9, weight_decay: 2e-4, schedule: {use: step, unit: epoch, milestones: [80, 120]}}
    renew_optimizer: true
    loss_over: task
  - &replay {use: herded-replay, <<: *first-task}
  - &icarl {use: icarl, shuffled: true, form: pycil, temperature: 2, <<: [*sgd, *first-task]}
  - &weight-aligning {use: weight-aligning, <<: *first-task}
  - &dynamic-expansion {use: dynamic-expansion, <<: *first-task}
  - &memo {use: memo, <<: *first-task}
x-pycil: &pycil
  protocol:
    epochs: 170
    classes: seen
    augment: [{use: RandomCrop, size: 32, padding: 4}, RandomHorizontalFlip, {use: ColorJitter, brightness: 0.247}]
  score: last
  metrics: [pooled-accuracy, average-incremental-accuracy]
  from_paper: [icarl, bic, weight-aligning, lucir, podnet, dynamic-expansion, foster, memo]
x-average: &average {metric: average-incremental-accuracy, seeds: 1, spread: standard-deviation, percent: true}

benchmarks:
  - name: sequential-cifar-10
    stream: {<<: *stream, dataset: cifar-10}
    protocol: *protocol
    defaults: *training
    score: last
    metrics: *metrics
    paper: Buzzega et al. (2020)
    from_paper: [joint, sgd, online-ewc, si, lwf, er-500, gem-500, a-gem-500, icarl-500, der-500, der++-500]
    learners:
      - {use: joint, every: 5, lr: 0.1, boundaries: true}
      - {name: sgd, use: backprop, lr: 0.1}
      - {use: online-ewc, strength: 20, fisher: own-label, boundaries: true}
      - {use: si, path: whole-loss, strength: 0.5, damping: 1, clip_each: 1, boundaries: true}
      - {use: lwf, lr: 0.01, strength: 3, distil: earlier, compete: seen, weight_decay: 1e-3, boundaries: true}
      - {name: er-500, use: replay, buffer: 500, lr: 0.1}
      - {name: gem-500, use: gem, keep: random, per_task: 100, margin: 0.5, boundaries: true}
      - {name: a-gem-500, use: a-gem, per_task: 100, boundaries: true}
      - {name: icarl-500, use: icarl, buffer: 500, lr: 0.1, weight_decay: 2e-5, over_outputs: mean, unit_features: false, boundaries: true}
      - {name: der-500, use: der, buffer: 500, alpha: 0.3}
      - {name: der++-500, use: der-plus-plus, buffer: 500, alpha: 0.2, beta: 0.5}
    published:
      - <<: *source
        values:
          joint: [92.20, 0.15]
          sgd: [19.62, 0.05]
          online-ewc: [19.49, 0.12]
          si: [19.48, 0.17]
          lwf: [19.61, 0.05]
          er-500: [57.74, 0.27]
          gem-500: [26.20, 1.26]
          a-gem-500: [22.67, 0.57]
          icarl-500: [47.55, 3.95]
          der-500: [70.51, 1.67]
          der++-500: [72.70, 1.36]
      - <<: *source
        metric: task-il
        values:
          joint: [98.31, 0.12]
          sgd: [61.02, 3.33]
          online-ewc: [68.29, 3.92]
          si: [68.05, 5.91]
          lwf: [63.29, 2.35]
          er-500: [93.61, 0.27]
          gem-500: [92.16, 0.69]
          a-gem-500: [89.48, 1.45]
          icarl-500: [88.22, 2.62]
          der-500: [93.40, 0.39]
          der++-500: [93.88, 0.50]

  - name: sequential-cifar-100
    stream: {<<: *stream, dataset: cifar-100, classes_per_task: 10}
    protocol: *protocol
    # The learning rate falls within each task, so every row is given boundaries.
    defaults: {<<: *training, renew_optimizer: true, schedule: {use: step, unit: epoch, milestones: [35, 45]}}
    score: last
    metrics: *metrics
    paper: Boschini et al. (2023)
    from_paper: [sgd, lwf, er-500, er-ace-500, icarl-500, der-500, der++-500]
    learners:
      - {name: sgd, use: backprop, boundaries: true}
      - {use: lwf, distil: earlier, compete: seen, weight_decay: 1e-3, boundaries: true}
      - {name: er-500, use: replay, buffer: 500, lr: 0.1, boundaries: true}
      - {name: er-ace-500, use: er-ace, buffer: 500, cosine_head: false, mask: below-highest, boundaries: true}
      - {name: icarl-500, use: icarl, buffer: 500, lr: 0.3, weight_decay: 2e-5, over_outputs: mean, unit_features: false, boundaries: true}
      - {name: der-500, use: der, buffer: 500, alpha: 0.3, boundaries: true}
      - {name: der++-500, use: der-plus-plus, buffer: 500, alpha: 0.1, beta: 0.5, boundaries: true}

  - <<: *pycil
    name: cifar-100-b0-inc10
    stream: *pycil-stream
    learners:
      - *fine-tuning
      - *replay
      - *icarl
      - bic
      - *weight-aligning
      - lucir
      - podnet
      - *dynamic-expansion
      - {use: foster, first_task: {epochs: 200}, compression_epochs: 130}
      - *memo
    published:
      - {<<: *average, source: "Wang et al. (2022), from FOSTER's repository", values: {foster: [72.90]}}

  - <<: *pycil
    name: cifar-100-b50-inc10
    stream: {<<: *pycil-stream, first_task: 50}
    defaults: {per_class: 20}
    learners:
      - *fine-tuning
      - *replay
      - *icarl
      - bic
      - *weight-aligning
      - lucir
      - podnet
      - {name: podnet-nme, use: podnet, classifier: nearest-mean}
      - *dynamic-expansion
      - {use: foster, first_task: {epochs: 200}, compression_epochs: 130, beta1: 0.94}
      - *memo
    published:
      - {<<: *average, source: "Douillard et al. (2020), as quoted by PyCIL", values: {podnet-nme: [64.48]}}
