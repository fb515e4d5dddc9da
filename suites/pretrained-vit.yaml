# The standard protocol for pretrained models: class-incremental learning on ViT-B/16, at 224 pixels.
# It is unpublished: it needs a GPU, and no run of it has been finished. adapting.yaml is the same at a size for a CPU.
#
# Every row has its authors' settings, but the same weights, pixels, batch and passes. The published values do not:
# - Papers use four different sets of ViT-B weights, and most leave pixels from 0 to 1, which timm's weights do not expect.
# - L2P and DualPrompt make 5 passes, and let a test batch vote on its prompts, which leaks the task. Expect less here.
# - APER, RanPAC and EASE have batches of 48. On ImageNet-R, DualPrompt, CODA-Prompt, SLCA and InfLoRA make 50 passes.
# - ImageNet-R has no official split, and each source has its own. RanPAC's row on it tunes scales and shifts, not adapters.
name: pretrained-vit
seeds: {from: 1, count: 3}

x-stream: &stream
  use: class-split
  class_order: 1993
  batch_size: 128
  preprocess: [{use: Resize, size: 256, interpolation: bicubic}, {use: CenterCrop, size: 224}]

x-benchmark: &benchmark
  protocol:
    epochs: 20
    classes: seen
    augment: [{use: RandomResizedCrop, size: 224, scale: [0.05, 1]}, RandomHorizontalFlip]
  defaults:
    network: {use: timm, model: vit_base_patch16_224.augreg_in21k, revision: bb70896cd6bffdd579c3d4f7284f39d0c4ab46c3}
  score: last
  metrics: [pooled-accuracy, average-incremental-accuracy, forgetting]
  from_paper: [l2p, dual-prompt, coda-prompt, class-means, aper, ranpac-adapter, slca, ease, inf-lora, sd-lora]

x-rows:
  - &class-means {name: class-means, use: nearest-class-mean, distance: cosine}
  - &ranpac {name: ranpac-adapter, use: ranpac, adapter: true}
  # With the optimiser of the merging methods.
  - &fine-tuning {name: fine-tuning, use: backprop, optimizer: adamw, lr: 1e-5, head_lr: 1e-3, weight_decay: 0.1, clip: 1, loss_over: task}
  - &rows [l2p, dual-prompt, coda-prompt, *class-means, aper, *ranpac, slca, ease, lora, o-lora, inf-lora, sd-lora, mag-max, task-arithmetic, *fine-tuning]
  - &imagenet-r-rows
    - l2p
    - {use: dual-prompt, expert_length: 20, lr: 0.0025}
    - coda-prompt
    - *class-means
    - {use: aper, lr: 0.05, weight_decay: 0.005}
    - *ranpac
    - slca
    - ease
    - lora
    - o-lora
    - {use: inf-lora, threshold: 0.98}
    - {use: sd-lora, lr: 0.01}
    - mag-max
    - task-arithmetic
    - *fine-tuning
  - &cub-rows [l2p, dual-prompt, coda-prompt, *class-means, aper, *ranpac, slca, {use: ease, alpha: 0.05, lr: 0.008}, lora, o-lora, inf-lora, sd-lora, mag-max, task-arithmetic, *fine-tuning]

# These values have no spread. One whose number of seeds is not known counts as a single run.
x-value: &last {seeds: 1, spread: standard-deviation, percent: true}
x-average: &average {<<: *last, metric: average-incremental-accuracy}
x-sources:
  - &l2p "Wang et al. (2022), as quoted by JH-LEE-KR's ports"
  - &quoted "The papers, as quoted by LibContinual"
  - &ranpac-tables "McDonnell et al. (2023), from the authors' repository"
  - &ease-logs "Zhou et al. (2024), from the authors' logs"
  - &ease-table "Zhou et al. (2024), the table in EASE's repository"
  - &inf-lora-logs "Liang and Li (2024), from the authors' logs, with classes in their natural order"

benchmarks:
  - <<: *benchmark
    name: cifar-100-b0-inc10
    stream: {<<: *stream, dataset: cifar-100, order: content, classes_per_task: 10}
    learners: *rows
    published:
      - {<<: *last, source: *l2p, values: {l2p: [83.83], dual-prompt: [86.51]}}
      - {<<: *last, source: "LibContinual's own run", values: {coda-prompt: [86.22]}}
      - {<<: *last, source: *ranpac-tables, values: {ranpac-adapter: [92.2]}}
      - {<<: *last, source: *quoted, values: {inf-lora: [86.51], sd-lora: [88.01]}}
      - {<<: *average, source: *quoted, values: {inf-lora: [91.70], sd-lora: [92.54]}}

  - <<: *benchmark
    name: imagenet-r-b0-inc20
    stream: {<<: *stream, dataset: imagenet-r, classes_per_task: 20}
    learners: *imagenet-r-rows
    published:
      - {<<: *last, source: *l2p, values: {dual-prompt: [68.13]}}
      - {<<: *last, source: *ranpac-tables, values: {ranpac-adapter: [77.9]}}
      - {<<: *last, source: *ease-logs, values: {ease: [76.17]}}
      - {<<: *average, source: *ease-logs, values: {ease: [81.74]}}
      - {<<: *last, source: *inf-lora-logs, seeds: 5, values: {inf-lora: [75.34]}}
      - {<<: *average, source: *inf-lora-logs, seeds: 5, values: {inf-lora: [80.60]}}
      - {<<: *last, source: *quoted, values: {sd-lora: [77.34]}}
      - {<<: *average, source: *quoted, values: {sd-lora: [82.04]}}

  - <<: *benchmark
    name: cub-200-b0-inc20
    stream: {<<: *stream, dataset: cub-200, classes_per_task: 20}
    learners: *cub-rows
    published:
      - {<<: *last, source: *ranpac-tables, values: {ranpac-adapter: [90.3]}}

  # The longer streams of EASE's table.
  - <<: *benchmark
    name: cifar-100-b0-inc5
    stream: {<<: *stream, dataset: cifar-100, order: content, classes_per_task: 5}
    learners: *rows
    published:
      - <<: *last
        source: *ease-table
        values: {l2p: [79.93], dual-prompt: [81.15], coda-prompt: [81.96], class-means: [81.26], aper: [85.15], ease: [85.80]}
      - <<: *average
        source: *ease-table
        values: {l2p: [85.94], dual-prompt: [87.87], coda-prompt: [89.11], class-means: [87.57], aper: [90.65], ease: [91.51]}

  - <<: *benchmark
    name: imagenet-r-b0-inc5
    stream: {<<: *stream, dataset: imagenet-r, classes_per_task: 5}
    learners: *imagenet-r-rows
    published:
      - <<: *last
        source: *ease-table
        values: {l2p: [59.22], dual-prompt: [55.22], coda-prompt: [55.08], class-means: [54.55], aper: [64.33], ease: [70.58]}
      - <<: *average
        source: *ease-table
        values: {l2p: [66.53], dual-prompt: [63.31], coda-prompt: [64.42], class-means: [62.58], aper: [72.35], ease: [78.31]}

  - <<: *benchmark
    name: cub-200-b0-inc10
    stream: {<<: *stream, dataset: cub-200, classes_per_task: 10}
    learners: *cub-rows
    published:
      - <<: *last
        source: *ease-table
        values: {l2p: [56.25], dual-prompt: [66.54], coda-prompt: [73.37], class-means: [86.73], aper: [86.73], ease: [86.81]}
      - <<: *average
        source: *ease-table
        values: {l2p: [67.05], dual-prompt: [77.47], coda-prompt: [84.00], class-means: [92.20], aper: [92.21], ease: [92.23]}
