# Methods that train a pretrained transformer, beside fine-tuning, replay and frozen baselines, at a size for a CPU.
# Its scores are not those of ViT-B: see pretrained-vit.yaml for that. It needs the extra `pretrained`.
# Nothing is tuned. Methods have their authors' settings, and fine-tuning and replay the optimiser of the merging methods.
# Small batches give those settings a useful number of steps. leaderboard/adapting/findings.md reads the results.
name: adapting
seeds: {from: 1, count: 3}

x-tuning: &tuning {optimizer: adamw, lr: 1e-5, head_lr: 1e-3, weight_decay: 0.1, clip: 1}
x-fine-tuning: &fine-tuning {name: fine-tuning, use: backprop, <<: *tuning, loss_over: task, boundaries: true}
x-replay: &replay {use: replay, <<: *tuning, buffer: 500, replay: 8, loss_over: seen, boundaries: true}
x-class-means: &class-means {name: class-means, use: nearest-class-mean, distance: cosine}
x-metrics: &metrics [pooled-accuracy, average-incremental-accuracy, forgetting]

benchmarks:
  # The first five of the usual ten tasks, with a tenth of their training images, on the tiny ViT at 128 pixels.
  - name: cifar-100-subset
    note: "These are not ViT-B's scores: this is the tiny ViT at 128 pixels, with half of the classes, a tenth of their images and two passes. Nothing is tuned."
    stream: {use: class-split, dataset: cifar-100, order: content, class_order: 1993, classes_per_task: 10, tasks: 5, train_size: 500, test_size: 200, batch_size: 8}
    protocol: {epochs: 2, classes: seen, augment: [RandomHorizontalFlip]}
    defaults:
      network: {use: timm, model: vit_tiny_patch16_224.augreg_in21k_ft_in1k, revision: 7d3afdd0cf93ad84d986eb2d6bcc5812ebd0b106, size: 128}
    score: last
    metrics: *metrics
    from_paper: [l2p, dual-prompt, coda-prompt, aper, ranpac-adapter, slca, ease, o-lora, inf-lora, sd-lora, mag-max, task-arithmetic, class-means, ranpac]
    learners:
      - l2p
      - dual-prompt
      - coda-prompt
      - aper
      - {name: ranpac-adapter, use: ranpac, adapter: true}
      - slca
      - ease
      - {use: lora, boundaries: true}
      - o-lora
      - inf-lora
      - sd-lora
      - mag-max
      - task-arithmetic
      - *fine-tuning
      - *replay
      - *class-means
      - ranpac
      - streaming-lda

  # All 77 classes, with about half of their training questions. Prompts and adapters need a ViT, so they are not here.
  - name: banking77
    note: One pass over about half of the training questions. Nothing is tuned.
    stream:
      {use: class-split, dataset: banking77, shuffle_classes: true, classes_per_task: 11, train_size: 700, test_size: 220, batch_size: 8, tokenizer: "sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41", max_tokens: 128}
    protocol: {classes: seen}
    defaults:
      network: {use: hugging-face, model: sentence-transformers/all-MiniLM-L6-v2, revision: 1110a243fdf4706b3f48f1d95db1a4f5529b4d41}
    score: last
    metrics: *metrics
    from_paper: [slca, o-lora, inf-lora, sd-lora, mag-max, task-arithmetic, class-means, ranpac]
    learners:
      - slca
      - {use: lora, boundaries: true}
      - o-lora
      - inf-lora
      - sd-lora
      - mag-max
      - task-arithmetic
      - *fine-tuning
      - *replay
      # With the optimiser of the row `lora`.
      - {name: replay-lora, use: replay, network.lora: {rank: 10}, optimizer: adam, lr: 5e-4, buffer: 500, replay: 8, loss_over: seen, boundaries: true}
      - *class-means
      - ranpac
      - streaming-lda
