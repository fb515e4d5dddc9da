# The paper's experiments with one choice changed at a time: query-only's settings, and when the rank is measured.
# The rows called `paper` are query-only-v2 and SCR's query-only from paper.yaml. leaderboard/paper/claims.md has the results.
name: ablations
seeds: [20, 30, 40]
benchmarks:
  - name: permuted-mnist
    stream: {use: permuted-mnist, tasks: 500, size: 7, train_size: 58000, test_size: 2000, batch_size: 400}
    evaluate: {every: 100, also: [10, 50, 460, 470, 480, 490]}
    metrics: [forward]
    paper: Bekal, Pujari and Kelly (2025)
    from_paper: [paper]
    learners:
      - &mnist
        name: paper
        use: query-only
        support: 200
        hidden: [100, 100, 100, 100, 100, 100, 100, 100, 100]
        label_input: true
        softmax: false
        lr: 1e-4
      - {<<: *mnist, name: support-50, support: 50}
      - {<<: *mnist, name: support-400, support: 400}
      - {<<: *mnist, name: without-label, label_input: false}
      - {<<: *mnist, name: query-in-support, query_in_support: true}

  - name: scr
    stream: {use: slowly-changing-regression, tasks: 200, flip: one, train_size: 10000, test_size: 1000, batch_size: 1}
    evaluate: {every: 2}
    metrics: [forward]
    paper: Bekal, Pujari and Kelly (2025)
    from_paper: [paper]
    learners:
      - &scr {name: paper, use: query-only, support: 100, hidden: [20], label_input: false, softmax: true, lr: 1e-4}
      - {<<: *scr, name: support-25, support: 25}
      - {<<: *scr, name: support-200, support: 200}
      - {<<: *scr, name: with-label, label_input: true}
      - {<<: *scr, name: query-in-support, query_in_support: true}

  # BP and CBP as in paper-released-code.yaml, with the effective rank taken after a task is learned.
  - name: rank-at-task-end
    stream: {use: permuted-mnist, tasks: 7000, size: 7, train_size: 58000, test_size: 2000, batch_size: 400}
    # Every 50th task in the two spans that the claim compares, as in paper-released-code.yaml.
    evaluate:
      every: 200
      also: [1, 10, 50, 100, 450, 500, 550, 650, 700, 6350, 6450, 6500, 6550, 6650, 6700, 6750, 6850, 6900, 6950]
    metrics: [forward, {use: effective-rank, when: end}]
    paper: Bekal, Pujari and Kelly (2025)
    from_paper: [cbp, bp]
    learners:
      - name: cbp
        use: continual-backprop
        hidden: [200, 200, 200, 200]
        init: kaiming
        lr: 1e-4
        replacement_rate: 1e-4
        maturity: 100
        bias_transfer: false
      - {name: bp, use: backprop, hidden: [200, 200, 200, 200], activation: relu, init: kaiming, optimizer: adam, lr: 1e-4}
