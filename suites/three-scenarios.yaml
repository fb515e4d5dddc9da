# Split MNIST in its three scenarios, as in van de Ven, Tuytelaars and Tolias (2022), with their settings.
# docs/protocols.md describes it. It needs MNIST, which torchvision downloads.
# `variance_bias` and `draws` are what the records ran with. The source's code is as the defaults are.
# `path: whole-loss` and `distil: all` are as in the source, and not the defaults. Its FROMP and BI-R are not included.
name: three-scenarios
seeds: {from: 2, count: 5}  # The first of the source's twenty.

# Each seed pairs the digits anew.
x-stream: &stream {use: class-split, dataset: mnist, shuffle_classes: true, labels: in-order, batch_size: 128}
x-training: &training {hidden: [400, 400], init: torch, optimizer: adam, lr: 1e-3}
# Only the means and errors that could be checked against a copy of the table are given.
x-source: &source {source: "van de Ven, Tuytelaars and Tolias (2022), table 2", seeds: 20, spread: standard-error, percent: true}

benchmarks:
  - name: task
    stream: *stream
    protocol: {steps: 2000, task_labels: true}
    defaults: *training
    score: last
    metrics: [average-accuracy]
    paper: van de Ven, Tuytelaars and Tolias (2022)
    from_paper: [none, joint, separate-networks, xdg, ewc, si, lwf, dgr, er, a-gem]
    learners:
      - &none {name: none, use: backprop}
      - &joint {use: joint, every: 5, boundaries: true}
      - {use: separate-networks, hidden: [100, 100]}
      - {use: xdg, gated: 0.9}
      - {use: ewc, strength: 1e5, boundaries: true}
      - {use: si, path: whole-loss, strength: 10, boundaries: true}
      - {use: lwf, distil: each-task, boundaries: true}
      - &dgr {name: dgr, use: generative-replay, variance_bias: true, boundaries: true}
      - &er {name: er, use: balanced-replay, draws: fresh, per_class: 100, boundaries: true}
      - &a-gem {use: a-gem, per_class: 100, replay: 128, damping: 1e-7, boundaries: true}
      # These are not in the source. They have the settings that were tuned for split-mnist in forgetting.yaml.
      - &query-only {use: query-only, support: 200, hidden: [100, 100], init: xavier, queries: 4, lr: 0.003, softmax: false}
      - &knn {use: knn, support: 500, k: 1, weights: uniform}
      - &kernel-ridge {use: kernel-ridge, support: 500, ridge: 0.001, gamma: 0.03}
      - &class-mean {use: nearest-class-mean, distance: cosine}
      - &lda {use: streaming-lda, shrinkage: 0.01}
      - &least-squares {use: recursive-least-squares, decay: 1, ridge: 100}
    published:
      - <<: *source
        values:
          none: [84.32, 0.99]
          joint: [99.67, 0.03]
          separate-networks: [99.57, 0.03]
          ewc: [99.06, 0.15]
          lwf: [99.60, 0.03]
          a-gem: [98.54, 0.10]

  - name: domain
    stream: {<<: *stream, labels: within-task}
    protocol: {steps: 2000}
    defaults: *training
    score: last
    metrics: [average-accuracy]
    paper: van de Ven, Tuytelaars and Tolias (2022)
    from_paper: [none, joint, ewc, si, lwf, dgr, er, a-gem]
    learners:
      - *none
      - *joint
      - {use: ewc, strength: 1e10, boundaries: true}
      - {use: si, path: whole-loss, strength: 50000, boundaries: true}
      - {use: lwf, distil: each-task, boundaries: true}
      - *dgr
      - *er
      - *a-gem
      - *query-only
      - *knn
      - *kernel-ridge
      - *class-mean
      - *lda
      - *least-squares
    published:
      - <<: *source
        values:
          none: [60.13, 1.66]
          joint: [98.59, 0.05]
          ewc: [63.03, 1.58]
          lwf: [71.18, 1.42]
          dgr: [95.57]
          er: [93.75]
          a-gem: [87.67, 1.33]

  - name: class
    stream: *stream
    protocol: {steps: 2000}
    defaults: *training
    score: last
    metrics: [average-accuracy]
    paper: van de Ven, Tuytelaars and Tolias (2022)
    from_paper: [none, joint, ewc, si, lwf, dgr, er, a-gem, generative-classifier, icarl]
    learners:
      - *none
      - *joint
      - {use: ewc, strength: 1e9, boundaries: true}
      - {use: si, path: whole-loss, strength: 5000, boundaries: true}
      - {use: lwf, distil: all, boundaries: true}
      - *dgr
      - *er
      - *a-gem
      - {use: generative-classifier, variance_bias: true}
      - {use: icarl, per_class: 100, temperature: 2, boundaries: true}
      - *query-only
      - *knn
      - *kernel-ridge
      - *class-mean
      - *lda
      - *least-squares
    published:
      - <<: *source
        values:
          none: [19.89, 0.02]
          joint: [98.17, 0.04]
          ewc: [20.64, 0.52]
          lwf: [21.89, 0.32]
          dgr: [90.35]
          er: [88.79]
          a-gem: [65.10, 3.64]
          generative-classifier: [93.82, 0.06]
