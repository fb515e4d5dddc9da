# Split CIFAR-10 in one pass, on the slim ResNet-18 of online continual learning. Nothing is tuned.
# The subset takes about 20 core-minutes a seed, and the whole set about four hours. Choose one with --benchmark.
# It needs CIFAR-10, which torchvision downloads.
name: online-cifar
seeds: {from: 1, count: 3}

x-stream: &stream {use: class-split, dataset: cifar-10, order: content, normalize: true, batch_size: 10}
x-training: &training {network: {use: resnet-18, width: 20}, optimizer: sgd, lr: 0.1, replay: 10}
x-one-pass: &one-pass
  protocol:
    augment: [{use: RandomCrop, size: 32, padding: 4}, RandomHorizontalFlip]
  score: last
  metrics: [average-accuracy, {use: average-accuracy, name: task-il, task_labels: true}]
x-query-only: &query-only {use: query-only, network: null, support: 200, buffer: 200, hidden: [100, 100], queries: 4, lr: 0.003, softmax: false}

benchmarks:
  - <<: *one-pass
    name: split-cifar-10-subset
    note: "A shortened protocol: a fifth of the training images, a quarter of the test images, and a buffer of 200. Its scores cannot be compared with published ones. Every replay method replays 10 images with each batch. That is hard on scr, whose authors replay 100."
    stream: {<<: *stream, train_size: 2000, test_size: 500}
    defaults: {<<: *training, buffer: 200}
    learners:
      - backprop
      - replay
      - der-plus-plus
      - er-ace
      - mir
      - scr
      - {use: gdumb, every: 5, lr: 0.05, boundaries: true}
      # These work on the pixels, with no ResNet.
      - *query-only
      - {use: knn, support: 200}
      - {use: kernel-ridge, support: 200}
      - nearest-class-mean
      - streaming-lda
      - {use: recursive-least-squares, decay: 1}

  - <<: *one-pass
    name: split-cifar-10
    stream: *stream
    defaults: {<<: *training, buffer: 1000}
    learners:
      - backprop
      - replay
      - der-plus-plus
      - mir
      - {use: scr, replay: 100}
      # These two have the settings that their records ran with, and not their authors'.
      - {use: er-ace, mask: seen}
      - {use: gdumb, every: 5, epochs: null, batch: null, momentum: 0, weight_decay: 0, clip: null, warm_restarts: false, cutmix: 0}
      - *query-only
      - knn
      - kernel-ridge
      - nearest-class-mean
      - streaming-lda
      - {use: recursive-least-squares, decay: 1}
