# The experiments of "Continual Learning with Query-Only Attention", at full length.
# Settings follow the text and tables of Bekal, Pujari and Kelly (2025), and their code where those are silent.
# docs/paper.md gives the protocol.
# The tables' "150 steps" counts the held-out batches too, and the "batch size 1" of tables 5 and 6 contradicts that count.
# `cbp` draws new units as Kaiming uniform, its own authors' default, though the network starts as Xavier.
# `replacement_init: xavier-with-gain` is their other choice, and `xavier` draws as `init: xavier` does.
name: paper
seeds: [20, 30, 40]
benchmarks:
  - name: permuted-mnist
    stream: {use: permuted-mnist, tasks: 7000, size: 7, train_size: 58000, test_size: 2000, batch_size: 400}
    # One evaluation of query-only-v1 costs as much as many tasks of training it.
    evaluate: {every: 50, also: [1, 10, 20, 30, 40, 60, 70, 80, 90]}
    metrics: [forward, {use: backward, lags: [5]}, {use: retention, lags: [5]}, effective-rank]
    paper: Bekal, Pujari and Kelly (2025)
    from_paper: [query-only-v1, query-only-v2, attention, maml, cbp, bp]
    learners:
      - &query-only
        name: query-only-v1
        use: query-only
        support: 1000
        hidden: [100, 100, 100, 100, 100, 100, 100, 100, 100]
        label_input: true
        softmax: false
        lr: 1e-4
      - {<<: *query-only, name: query-only-v2, support: 200}
      - {name: attention, use: attention, support: 100, layers: 10, lr: 5e-4}
      - {name: maml, use: maml, tasks: 100, hidden: [100, 100, 100], buffer: 50000, keep: 0.1, inner_lr: 1e-2, lr: 1e-4}
      - name: cbp
        use: continual-backprop
        hidden: [200, 200, 200]
        lr: 1e-4
        replacement_rate: 1e-4
        maturity: 100
        bias_transfer: false
      - {name: bp, use: backprop, hidden: [200, 200, 200], activation: relu, init: xavier, optimizer: adam, lr: 1e-4}
      - {name: knn-1000, use: knn, support: 1000, k: 5, weights: inverse-distance}
      - {name: knn-200, use: knn, support: 200, k: 5, weights: inverse-distance}

  - name: scr
    stream: {use: slowly-changing-regression, tasks: 1000, flip: one, train_size: 10000, test_size: 1000, batch_size: 1}
    metrics: [forward, {use: backward, lags: [1, 2, 3, 4, 5]}, {use: retention, lags: [1, 2, 3, 4, 5]}, effective-rank]
    paper: Bekal, Pujari and Kelly (2025)
    from_paper: [query-only, attention, maml, cbp, bp]
    learners:
      - {name: query-only, use: query-only, support: 100, hidden: [20], label_input: false, softmax: true, lr: 1e-4}
      - {name: attention, use: attention, support: 100, layers: 1, lr: 1e-4}
      - {name: maml, use: maml, hidden: [40], buffer: 20000, keep: 0.1, update_probability: 0.01, inner_lr: 1e-2, lr: 1e-4}
      - {name: cbp, use: continual-backprop, hidden: [40], lr: 1e-4, replacement_rate: 1e-3, maturity: 10, bias_transfer: false}
      - {name: bp, use: backprop, hidden: [40], activation: relu, init: xavier, optimizer: adam, lr: 1e-4}
      - {name: knn, use: knn, support: 100, k: 1}
