# The MNIST benchmarks of Buzzega et al. (2020), "Dark Experience for General Continual Learning", with their settings.
# docs/protocols.md describes it. It needs MNIST, which torchvision downloads.
# A number in a row's name is its buffer. Here `strength` is twice their lambda, and `weight_decay` twice their wd.
# `path: whole-loss` and `keep: random` are as in that source, and not the methods' defaults.
name: dark-experience
seeds: {from: 1, count: 5}

# The source does not say what its spreads are. They are taken to be standard deviations.
x-source: &source {source: "Buzzega et al. (2020), tables 2 to 4", seeds: 10, spread: standard-deviation, percent: true}

benchmarks:
  - name: sequential-mnist
    stream: {use: class-split, dataset: mnist, batch_size: 10}
    defaults: {optimizer: sgd, lr: 0.03}
    score: last
    metrics: [average-accuracy, {use: average-accuracy, name: task-il, task_labels: true}]
    paper: Buzzega et al. (2020)
    from_paper: [joint, sgd, online-ewc, si, lwf, er-200, er-500, gem-200, gem-500, a-gem-200, a-gem-500, icarl-200, icarl-500, der-200, der-500, der++-200, der++-500]
    learners:
      - {use: joint, every: 5, boundaries: true}
      - {name: sgd, use: backprop}
      - {use: online-ewc, strength: 180, fisher: own-label, boundaries: true}
      - {use: si, path: whole-loss, lr: 0.1, strength: 1, damping: 0.9, clip_each: 1, boundaries: true}
      - {use: lwf, distil: earlier, compete: seen, weight_decay: 1e-3, boundaries: true}
      - {name: er-200, use: replay, buffer: 200, replay: 10, lr: 0.01}
      - {name: er-500, use: replay, buffer: 500, replay: 10, lr: 0.1}
      - {name: gem-200, use: gem, keep: random, per_task: 40, lr: 0.01, margin: 1, boundaries: true}
      - {name: gem-500, use: gem, keep: random, per_task: 100, margin: 0.5, boundaries: true}
      - {name: a-gem-200, use: a-gem, per_task: 40, replay: 128, lr: 0.1, boundaries: true}
      - {name: a-gem-500, use: a-gem, per_task: 100, replay: 128, lr: 0.1, boundaries: true}
      - {name: icarl-200, use: icarl, buffer: 200, lr: 0.1, over_outputs: mean, unit_features: false, boundaries: true}
      - {name: icarl-500, use: icarl, buffer: 500, lr: 0.1, over_outputs: mean, unit_features: false, boundaries: true}
      - {name: der-200, use: der, buffer: 200, replay: 10, alpha: 0.2}
      - {name: der-500, use: der, buffer: 500, replay: 128, alpha: 1}
      - {name: der++-200, use: der-plus-plus, buffer: 200, replay: 128, alpha: 0.2, beta: 1}
      - {name: der++-500, use: der-plus-plus, buffer: 500, replay: 10, alpha: 1, beta: 0.5}
      # These are not in the source. They have the settings that were tuned for split-mnist in forgetting.yaml.
      - &query-only {use: query-only, support: 200, hidden: [100, 100], queries: 4, lr: 0.003, softmax: false}
      - &knn {use: knn, support: 500, k: 1, weights: uniform}
      - &kernel-ridge {use: kernel-ridge, support: 500, ridge: 0.001, gamma: 0.03}
      - &class-mean {use: nearest-class-mean, distance: cosine}
      - &lda {use: streaming-lda, shrinkage: 0.01}
      - &least-squares {use: recursive-least-squares, decay: 1, ridge: 100}
    published:
      - <<: *source
        values:
          joint: [95.57, 0.24]
          sgd: [19.60, 0.04]
          online-ewc: [20.46, 1.01]
          si: [19.27, 0.30]
          lwf: [19.62, 0.01]
          er-200: [80.43, 1.89]
          er-500: [86.12, 1.89]
          gem-200: [80.11, 1.54]
          gem-500: [85.99, 1.35]
          a-gem-200: [45.72, 4.26]
          a-gem-500: [46.66, 5.85]
          icarl-200: [70.51, 0.53]
          icarl-500: [70.10, 1.08]
          der-200: [84.55, 1.64]
          der-500: [90.54, 1.18]
          der++-200: [85.61, 1.40]
          der++-500: [91.00, 1.49]
      - <<: *source
        metric: task-il
        values:
          joint: [99.51, 0.07]
          sgd: [94.94, 2.18]
          online-ewc: [98.39, 0.48]
          si: [96.00, 2.04]
          lwf: [94.11, 3.01]
          er-200: [97.86, 0.35]
          er-500: [99.04, 0.18]
          gem-200: [97.78, 0.25]
          gem-500: [98.71, 0.20]
          a-gem-200: [98.61, 0.24]
          a-gem-500: [98.93, 0.21]
          icarl-200: [98.28, 0.09]
          icarl-500: [98.32, 0.07]
          der-200: [98.80, 0.15]
          der-500: [98.84, 0.13]
          der++-200: [98.76, 0.28]
          der++-500: [98.94, 0.27]

  - name: permuted-mnist
    stream: {use: input-permuted, dataset: mnist, tasks: 20, batch_size: 128}
    defaults: {optimizer: sgd, lr: 0.2, replay: 128}
    evaluate: {every: 10}
    score: last
    metrics: [average-accuracy]
    paper: Buzzega et al. (2020)
    from_paper: [joint, sgd, online-ewc, si, er-200, er-500, gem-200, gem-500, a-gem-200, a-gem-500, der-200, der-500, der++-200, der++-500]
    learners:
      - {use: joint, every: 20, boundaries: true}
      - {name: sgd, use: backprop}
      - {use: online-ewc, lr: 0.1, strength: 1.4, fisher: own-label, boundaries: true}
      - {use: si, path: whole-loss, lr: 0.1, strength: 0.5, damping: 1, clip_each: 1, boundaries: true}
      - {name: er-200, use: replay, buffer: 200}
      - {name: er-500, use: replay, buffer: 500}
      - {name: gem-200, use: gem, keep: random, per_task: 10, lr: 0.1, margin: 0.5, boundaries: true}
      - {name: gem-500, use: gem, keep: random, per_task: 25, lr: 0.1, margin: 0.5, boundaries: true}
      - {name: a-gem-200, use: a-gem, per_task: 10, lr: 0.1, boundaries: true}
      - {name: a-gem-500, use: a-gem, per_task: 25, lr: 0.1, boundaries: true}
      - {name: der-200, use: der, buffer: 200, alpha: 1}
      - {name: der-500, use: der, buffer: 500, alpha: 1}
      - {name: der++-200, use: der-plus-plus, buffer: 200, lr: 0.1, alpha: 1, beta: 1}
      - {name: der++-500, use: der-plus-plus, buffer: 500, alpha: 1, beta: 0.5}
      - *query-only
      - *knn
      - *kernel-ridge
      - *class-mean
      - *lda
      - *least-squares
    published:
      - <<: *source
        values:
          joint: [94.33, 0.17]
          sgd: [40.70, 2.33]
          online-ewc: [75.79, 2.25]
          si: [65.86, 1.57]
          er-200: [72.37, 0.87]
          er-500: [80.60, 0.86]
          gem-200: [66.93, 1.25]
          gem-500: [76.88, 0.52]
          a-gem-200: [66.42, 4.00]
          a-gem-500: [67.56, 1.28]
          der-200: [81.74, 1.07]
          der-500: [87.29, 0.46]
          der++-200: [83.58, 0.59]
          der++-500: [88.21, 0.39]

  - name: rotated-mnist
    stream: {use: rotated, dataset: mnist, interpolation: nearest, tasks: 20, batch_size: 128}
    defaults: {optimizer: sgd, lr: 0.2, replay: 128}
    evaluate: {every: 10}
    score: last
    metrics: [average-accuracy]
    paper: Buzzega et al. (2020)
    from_paper: [joint, sgd, online-ewc, si, er-200, er-500, gem-200, gem-500, a-gem-200, a-gem-500, der-200, der-500, der++-200, der++-500]
    learners:
      - {use: joint, every: 20, boundaries: true}
      - {name: sgd, use: backprop}
      - {use: online-ewc, lr: 0.1, strength: 1.4, fisher: own-label, boundaries: true}
      - {use: si, path: whole-loss, lr: 0.1, strength: 1, damping: 1, clip_each: 1, boundaries: true}
      - {name: er-200, use: replay, buffer: 200}
      - {name: er-500, use: replay, buffer: 500}
      - {name: gem-200, use: gem, keep: random, per_task: 10, lr: 0.01, margin: 0.5, boundaries: true}
      - {name: gem-500, use: gem, keep: random, per_task: 25, lr: 0.01, margin: 0.5, boundaries: true}
      - {name: a-gem-200, use: a-gem, per_task: 10, lr: 0.1, boundaries: true}
      - {name: a-gem-500, use: a-gem, per_task: 25, lr: 0.3, boundaries: true}
      - {name: der-200, use: der, buffer: 200, alpha: 1}
      - {name: der-500, use: der, buffer: 500, alpha: 0.5}
      - {name: der++-200, use: der-plus-plus, buffer: 200, lr: 0.1, alpha: 1, beta: 0.5}
      - {name: der++-500, use: der-plus-plus, buffer: 500, alpha: 0.5, beta: 1}
      - *query-only
      - *knn
      - *kernel-ridge
      - *class-mean
      - *lda
      - *least-squares
    published:
      - <<: *source
        values:
          joint: [95.76, 0.04]
          sgd: [67.66, 8.53]
          online-ewc: [77.35, 5.77]
          si: [71.91, 5.83]
          er-200: [85.01, 1.90]
          er-500: [88.91, 1.44]
          gem-200: [80.80, 1.15]
          gem-500: [81.15, 1.98]
          a-gem-200: [81.91, 0.76]
          a-gem-500: [80.31, 6.29]
          der-200: [90.04, 2.61]
          der-500: [92.24, 1.12]
          der++-200: [90.43, 1.87]
          der++-500: [92.77, 1.05]

  # The source gives each method its own batch size here. That belongs to the stream, so there is a table for each.
  - name: mnist-360
    stream: {use: mnist-360, batch_size: 16}
    defaults: {optimizer: sgd, lr: 0.1}
    evaluate: {every: 9}
    score: last
    metrics: [forward]
    paper: Buzzega et al. (2020)
    from_paper: [a-gem-r-200, a-gem-r-500, der-200, der-500, der++-200, der++-500]
    learners:
      - {name: a-gem-r-200, use: a-gem, buffer: 200, replay: 128}
      - {name: a-gem-r-500, use: a-gem, buffer: 500, replay: 128}
      - {name: der-200, use: der, buffer: 200, replay: 64, alpha: 0.5}
      - {name: der-500, use: der, buffer: 500, replay: 16, lr: 0.2, alpha: 0.5}
      - {name: der++-200, use: der-plus-plus, buffer: 200, replay: 16, lr: 0.2, alpha: 0.5, beta: 1}
      - {name: der++-500, use: der-plus-plus, buffer: 500, replay: 16, lr: 0.2, alpha: 0.5, beta: 1}
      - *query-only
      - *knn
      - *kernel-ridge
      - *class-mean
      - *lda
      - *least-squares
    published:
      - <<: *source
        values:
          a-gem-r-200: [28.34, 2.24]
          a-gem-r-500: [28.13, 2.62]
          der-200: [55.22, 1.67]
          der-500: [69.11, 1.66]
          der++-200: [54.16, 3.02]
          der++-500: [69.62, 1.59]

  - name: mnist-360-batch-4
    stream: {use: mnist-360, batch_size: 4}
    defaults: {optimizer: sgd, lr: 0.1}
    evaluate: {every: 9}
    score: last
    metrics: [forward]
    paper: Buzzega et al. (2020)
    from_paper: [joint, sgd]
    learners:
      - {use: joint, every: 27, boundaries: true}
      - {name: sgd, use: backprop}
    published:
      - <<: *source
        values:
          joint: [82.98, 3.24]
          sgd: [19.09, 0.69]

  - name: mnist-360-batch-1
    stream: {use: mnist-360, batch_size: 1}
    defaults: {optimizer: sgd, lr: 0.1}
    evaluate: {every: 9}
    score: last
    metrics: [forward]
    paper: Buzzega et al. (2020)
    from_paper: [er-200, er-500]
    learners:
      - {name: er-200, use: replay, buffer: 200, replay: 16, lr: 0.2}
      - {name: er-500, use: replay, buffer: 500, replay: 16, lr: 0.2}
    published:
      - <<: *source
        values:
          er-200: [49.27, 2.25]
          er-500: [65.04, 1.53]
