# Class-incremental learning on the features of frozen, pretrained models.
# docs/pretrained.md describes it. It needs the extra `pretrained`, and downloads the datasets and the two models.
# `clbench tune` chose the values of the rows that have a grid.
# `min_scored`, `scale_up` and randumb's `features` and `input_std` are what the records ran with, and not the defaults.
# On one Zen 4 core the texts' features take minutes and the ViT's about four hours, or nine without bfloat16 hardware.
# A seed then takes 9 minutes for the texts, and 22 for the images, whose order of classes no seed changes.
name: pretrained
seeds: {from: 1, count: 3}
tuning: {budget: 4, seeds: [1001]}
benchmarks:
  - name: split-cifar-100
    stream: {use: class-split, dataset: cifar-100, classes_per_task: 10, class_order: 1993, order: content, batch_size: 32, encoder: {use: timm, model: vit_base_patch16_224.augreg_in21k, revision: bb70896cd6bffdd579c3d4f7284f39d0c4ab46c3, precision: bfloat16, preprocess: [{use: Resize, size: 224, interpolation: bicubic}]}}
    protocol: {classes: seen}
    score: last
    metrics: [pooled-accuracy, average-incremental-accuracy, forward, forgetting]
    from_paper: [class-means, ridge, ranpac, fecam, acil, linear-probe]
    learners:
      - {name: class-means, use: nearest-class-mean, distance: cosine}
      - {name: ridge, use: ranpac, min_scored: 0, features: null, boundaries: true}
      - {use: ranpac, min_scored: 0, boundaries: true}
      - fecam
      - acil
      - {use: linear-probe, scale_up: false, every: 10, boundaries: true}
      - {use: streaming-lda, shrinkage: 0.01, grid: {shrinkage: [1e-05, 0.001, 0.01, 0.1]}}
      - {use: randumb, features: 2000, input_std: 4, grid: {input_std: [1, 2, 4, 8]}}
      - {use: backprop, hidden: [], lr: 0.0001, grid: {lr: [1e-06, 1e-05, 0.0001, 0.001]}}
      - {use: replay, hidden: [], optimizer: adam, buffer: 1000, replay: 32, lr: 0.0003, grid: {lr: [0.0001, 0.0003, 0.001, 0.003]}}
      - {use: knn, support: 1000, k: 30, grid: {k: [1, 3, 10, 30]}}
      - {name: knn-balanced, use: knn, support: 1000, support_from: balanced, k: 10, grid: {k: [1, 3, 10, 30]}}
      - {name: kernel-ridge-balanced, use: kernel-ridge, support: 1000, support_from: balanced, ridge: 0.1, grid: {ridge: [0.001, 0.01, 0.1, 1]}}
      - {use: query-only, support: 1000, hidden: [100], label_input: false, queries: 4, lr: 0.0001, grid: {lr: [1e-05, 0.0001, 0.0003, 0.001]}}
      - {name: query-only-balanced, use: query-only, support: 1000, support_from: balanced, hidden: [100], label_input: false, queries: 4, lr: 0.001, grid: {lr: [1e-05, 0.0001, 0.0003, 0.001]}}
      - {use: query-only, support: 1000, hidden: [100], label_input: false, queries: 4, name: query-only-balanced-replay, support_from: balanced, replay_query: true, lr: 0.001, grid: {lr: [1e-05, 0.0001, 0.0003, 0.001]}}
    published: [{source: "McDonnell et al. (2023), without the adapter, from the authors' repository", seeds: 1, spread: standard-error, percent: true, values: {class-means: [83.4], ridge: [87.0], ranpac: [89.0]}}]
    tuned:
      streaming-lda: {settings: 4, seeds: [1001], tasks: 10, seal: e2f7bb2de737}
      randumb: {settings: 4, seeds: [1001], tasks: 10, seal: b90a2c9a2f79}
      backprop: {settings: 4, seeds: [1001], tasks: 10, seal: fcb6acb32fd0}
      replay: {settings: 4, seeds: [1001], tasks: 10, seal: 247744539daf}
      knn: {settings: 4, seeds: [1001], tasks: 10, seal: 2bc780cb9ba6}
      knn-balanced: {settings: 4, seeds: [1001], tasks: 10, seal: 9a35b7b3f344}
      kernel-ridge-balanced: {settings: 4, seeds: [1001], tasks: 10, seal: 1d4e3005fdd0}
      query-only: {settings: 4, seeds: [1001], tasks: 10, seal: de5a5df89131}
      query-only-balanced: {settings: 4, seeds: [1001], tasks: 10, seal: ba50b9156766}
      query-only-balanced-replay: {settings: 4, seeds: [1001], tasks: 10, seal: bd00f4a654c7}
  - name: banking77
    stream: {use: class-split, shuffle_classes: true, batch_size: 32, encoder: {use: sentence-transformer, model: sentence-transformers/all-MiniLM-L6-v2, revision: 1110a243fdf4706b3f48f1d95db1a4f5529b4d41}, dataset: banking77, classes_per_task: 11}
    protocol: {classes: seen}
    score: last
    metrics: [pooled-accuracy, average-incremental-accuracy, forward, forgetting]
    from_paper: [class-means, ridge, ranpac, fecam, acil]
    learners:
      - {name: class-means, use: nearest-class-mean, distance: cosine}
      - {name: ridge, use: ranpac, min_scored: 0, features: null, boundaries: true}
      - {use: ranpac, min_scored: 0, boundaries: true}
      - fecam
      - acil
      - {use: linear-probe, scale_up: false, every: 7, boundaries: true, lr: 1, weight_decay: 0, grid: {lr: [0.1, 1], weight_decay: [0, 0.0005]}}
      - {use: streaming-lda, shrinkage: 1e-05, grid: {shrinkage: [1e-05, 0.001, 0.01, 0.1]}}
      - {use: randumb, features: 2000, input_std: 0.05, grid: {input_std: [0.025, 0.05, 0.1, 0.2]}}
      - {use: backprop, hidden: [], lr: 0.001, grid: {lr: [0.0001, 0.001, 0.01, 0.1]}}
      - {use: replay, hidden: [], optimizer: adam, buffer: 1000, replay: 32, lr: 0.03, grid: {lr: [0.001, 0.003, 0.01, 0.03]}}
      - {use: knn, support: 1000, k: 3, grid: {k: [1, 3, 10, 30]}}
      - {name: knn-balanced, use: knn, support: 1000, support_from: balanced, k: 1, grid: {k: [1, 3, 10, 30]}}
      - {name: kernel-ridge-balanced, use: kernel-ridge, support: 1000, support_from: balanced, ridge: 0.01, grid: {ridge: [0.001, 0.01, 0.1, 1]}}
      - {use: query-only, support: 1000, hidden: [100], label_input: false, queries: 4, lr: 0.001, grid: {lr: [0.0001, 0.001, 0.003, 0.01]}}
      - {name: query-only-balanced, use: query-only, support: 1000, support_from: balanced, hidden: [100], label_input: false, queries: 4, lr: 0.003, grid: {lr: [0.0001, 0.001, 0.003, 0.01]}}
      - {use: query-only, support: 1000, hidden: [100], label_input: false, queries: 4, name: query-only-balanced-replay, support_from: balanced, replay_query: true, lr: 0.001, grid: {lr: [0.0001, 0.001, 0.003, 0.01]}}
    tuned:
      linear-probe: {settings: 4, seeds: [1001], tasks: 7, seal: a22f6a60e8fa}
      streaming-lda: {settings: 4, seeds: [1001], tasks: 7, seal: bb48842351a8}
      randumb: {settings: 4, seeds: [1001], tasks: 7, seal: cb45b26fcfbf}
      backprop: {settings: 4, seeds: [1001], tasks: 7, seal: 321e39173f8a}
      replay: {settings: 4, seeds: [1001], tasks: 7, seal: e04b9d0ff568}
      knn-balanced: {settings: 4, seeds: [1001], tasks: 7, seal: cd41a2db09b0}
      kernel-ridge-balanced: {settings: 4, seeds: [1001], tasks: 7, seal: 53c8ab316aa1}
      query-only: {settings: 4, seeds: [1001], tasks: 7, seal: d670f94bb947}
      query-only-balanced-replay: {settings: 4, seeds: [1001], tasks: 7, seal: 847f443c99c5}
      knn: {settings: 4, seeds: [1001], tasks: 7, seal: 6d6ad6cc0d24}
      query-only-balanced: {settings: 4, seeds: [1001], tasks: 7, seal: 8343b83d21c9}
  - name: clinc150
    stream: {use: class-split, shuffle_classes: true, batch_size: 32, encoder: {use: sentence-transformer, model: sentence-transformers/all-MiniLM-L6-v2, revision: 1110a243fdf4706b3f48f1d95db1a4f5529b4d41}, dataset: clinc150, classes_per_task: 15}
    protocol: {classes: seen}
    score: last
    metrics: [pooled-accuracy, average-incremental-accuracy, forward, forgetting]
    from_paper: [class-means, ridge, ranpac, fecam, acil]
    learners:
      - {name: class-means, use: nearest-class-mean, distance: cosine}
      - {name: ridge, use: ranpac, min_scored: 0, features: null, boundaries: true}
      - {use: ranpac, min_scored: 0, boundaries: true}
      - fecam
      - acil
      - {use: linear-probe, scale_up: false, every: 10, boundaries: true, lr: 1, weight_decay: 0, grid: {lr: [0.1, 1], weight_decay: [0, 0.0005]}}
      - {use: streaming-lda, shrinkage: 1e-05, grid: {shrinkage: [1e-05, 0.001, 0.01, 0.1]}}
      - {use: randumb, features: 2000, input_std: 0.1, grid: {input_std: [0.025, 0.05, 0.1, 0.2]}}
      - {use: backprop, hidden: [], lr: 0.001, grid: {lr: [0.0001, 0.001, 0.01, 0.1]}}
      - {use: replay, hidden: [], optimizer: adam, buffer: 1000, replay: 32, lr: 0.01, grid: {lr: [0.001, 0.003, 0.01, 0.03]}}
      - {use: knn, support: 1000, k: 1, grid: {k: [1, 3, 10, 30]}}
      - {name: knn-balanced, use: knn, support: 1000, support_from: balanced, k: 3, grid: {k: [1, 3, 10, 30]}}
      - {name: kernel-ridge-balanced, use: kernel-ridge, support: 1000, support_from: balanced, ridge: 0.1, grid: {ridge: [0.001, 0.01, 0.1, 1]}}
      - {use: query-only, support: 1000, hidden: [100], label_input: false, queries: 4, lr: 0.01, grid: {lr: [0.0001, 0.001, 0.003, 0.01]}}
      - {name: query-only-balanced, use: query-only, support: 1000, support_from: balanced, hidden: [100], label_input: false, queries: 4, lr: 0.003, grid: {lr: [0.0001, 0.001, 0.003, 0.01]}}
      - {use: query-only, support: 1000, hidden: [100], label_input: false, queries: 4, name: query-only-balanced-replay, support_from: balanced, replay_query: true, lr: 0.003, grid: {lr: [0.0001, 0.001, 0.003, 0.01]}}
    tuned:
      linear-probe: {settings: 4, seeds: [1001], tasks: 10, seal: a5be8cb6f7e9}
      streaming-lda: {settings: 4, seeds: [1001], tasks: 10, seal: 1f1e8f3f93ac}
      randumb: {settings: 4, seeds: [1001], tasks: 10, seal: c869cccb23cb}
      backprop: {settings: 4, seeds: [1001], tasks: 10, seal: ef0ad5f4b1c5}
      replay: {settings: 4, seeds: [1001], tasks: 10, seal: 00bf242d8268}
      knn-balanced: {settings: 4, seeds: [1001], tasks: 10, seal: 427141b3554d}
      kernel-ridge-balanced: {settings: 4, seeds: [1001], tasks: 10, seal: e5e3d816381f}
      query-only: {settings: 4, seeds: [1001], tasks: 10, seal: 779c73ad5e65}
      query-only-balanced-replay: {settings: 4, seeds: [1001], tasks: 10, seal: 558fa55ae6db}
      knn: {settings: 4, seeds: [1001], tasks: 10, seal: 98c073ba69e0}
      query-only-balanced: {settings: 4, seeds: [1001], tasks: 10, seal: a86013a0c960}
