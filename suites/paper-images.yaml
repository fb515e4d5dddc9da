# The Split Tiny ImageNet experiment of the query-only paper's later version.
# That is "Query-Only Attention for Trustworthy Continual Adaptation". Settings follow the authors' code.
# docs/paper.md gives the protocol.
# From the same weights and examples, their networks and ours predict alike to 0.0001 after 3 to 30 updates. That is
# unchecked for `cbp`. These things differ:
# - Their pairs never include the last class. Ours come from all 200.
# - They evaluate with the support set of a task's last update, and MAML with its first 10 examples. We use the latest.
# - Their MAML updates after each batch of 10, and ours after each example with probability 0.1.
# - Their continual backprop appears to replace units in two places, and its Adam lacks the usual bias correction.
name: paper-images
seeds: [20, 30, 40]

benchmarks:
  - name: split-tiny-imagenet
    stream: {use: class-pairs, dataset: tiny-imagenet, size: 32, order: content, tasks: 10000, batch_size: 10}
    defaults: {network: {use: convnet, padding: 1, dense_init: xavier}, lr: 1e-4}
    metrics: [forward, {use: backward, lags: [5]}, {use: retention, lags: [5]}]
    paper: The code of "Query-Only Attention for Trustworthy Continual Adaptation"
    from_paper: [query-only, attention, maml, bp, cbp, ewc]
    learners:
      - use: query-only
        network: {use: convnet, padding: 1, hidden: []}
        support: 180
        buffer: 200
        wait_for_full_buffer: true
        replay_query: true
        query_by_class: true
        hidden: [128, 128]
        label_input: false
        softmax: false
      - use: attention
        network: {use: convnet, padding: 1, hidden: [], dense_init: xavier}
        # Their settings say 180, but their code queries the newest of 200 examples against all the others.
        support: 199
        wait_for_full_buffer: true
        layers: 3
        embedding: 128
      - {use: maml, tasks: 500, buffer: 20000, wait_for_full_buffer: true, keep: 1, update_probability: 0.1, inner_lr: 1e-2}
      - {name: bp, use: backprop}
      - name: cbp
        use: continual-backprop
        # The authors give this row alone a network without padding, which starts from torch's own weights.
        network: {use: convnet, padding: 0}
        replacement_rate: 3e-4
        replacement_init: torch
        bias_transfer: false
      - {use: ewc, strength: 1e5, fisher: batch-gradient, last: 5, boundaries: true}
