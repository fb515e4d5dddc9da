# The paper's learners and metrics on small versions of its two streams.
# It shows that an installation works, and is far too short to say which method is better.
name: quick
seeds: [20, 30]
benchmarks:
  - name: permuted-mnist
    note: query-only and attention need hundreds of tasks to learn, so after these six they are near chance. The suite paper has them at full length.
    stream: {use: permuted-mnist, tasks: 6, size: 7, train_size: 2000, test_size: 200, batch_size: 20}
    evaluate: {every: 2, also: [1]}
    metrics: [forward, {use: backward, lags: [1]}, {use: retention, lags: [1]}, online, effective-rank]
    learners:
      - {name: query-only, use: query-only, support: 50, hidden: [32, 32], lr: 1e-3}
      - {name: attention, use: attention, support: 30, layers: 2, lr: 1e-3}
      - {name: maml, use: maml, hidden: [32], buffer: 1000, update_probability: 0.02, lr: 1e-2}
      - {name: cbp, use: continual-backprop, hidden: [32, 32], lr: 1e-2, replacement_rate: 1e-3}
      - {name: bp, use: backprop, hidden: [32, 32], lr: 1e-2}
      - {name: knn, use: knn, support: 200}

  - name: scr
    stream: {use: slowly-changing-regression, tasks: 10, flip: one, train_size: 500, test_size: 100, batch_size: 1}
    evaluate: {every: 2, also: [1]}
    metrics: [forward, {use: backward, lags: [1]}, {use: retention, lags: [1]}, online, effective-rank]
    learners:
      - {name: query-only, use: query-only, support: 100, lr: 1e-3}
      - {name: attention, use: attention, support: 100, lr: 1e-3}
      - {name: maml, use: maml, hidden: [40], buffer: 500, update_probability: 0.02, lr: 1e-3}
      - {name: cbp, use: continual-backprop, hidden: [40], replacement_rate: 1e-3, maturity: 10}
      - {name: bp, use: backprop, hidden: [40]}
      - {name: knn, use: knn, support: 100, k: 1}
