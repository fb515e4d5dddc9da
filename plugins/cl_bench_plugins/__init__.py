"""The built-in plugins, registered as any other package's would be.

Classes are named by string, so that listing them imports nothing.
"""

from importlib.resources import files

import cl_bench


@cl_bench.hookimpl
def clbench_streams() -> dict[str, str]:
    return {
        "avalanche-benchmark": "cl_bench_plugins.avalanche.stream:AvalancheBenchmark",
        "class-pairs": "cl_bench_plugins.streams.class_pairs:ClassPairs",
        "class-split": "cl_bench_plugins.streams.class_split:ClassSplit",
        "domain-split": "cl_bench_plugins.streams.domain_split:DomainSplit",
        "input-permuted": "cl_bench_plugins.streams.input_permuted:InputPermuted",
        "label-permuted": "cl_bench_plugins.streams.label_permuted:LabelPermuted",
        "mnist-360": "cl_bench_plugins.streams.mnist_360:Mnist360",
        "permuted-mnist": "cl_bench_plugins.streams.permuted_mnist:PermutedMnist",
        "random-label": "cl_bench_plugins.streams.random_label:RandomLabel",
        "rotated": "cl_bench_plugins.streams.rotated:Rotated",
        "si-blurry": "cl_bench_plugins.streams.si_blurry:SiBlurry",
        "slowly-changing-regression": "cl_bench_plugins.streams.slowly_changing_regression:SlowlyChangingRegression",
        "table": "cl_bench_plugins.table.stream:Table",
    }


@cl_bench.hookimpl
def clbench_learners() -> dict[str, str]:
    return {
        "a-gem": "cl_bench_plugins.learners.agem:Agem",
        "acil": "cl_bench_plugins.learners.acil:Acil",
        "adaptive-upgd": "cl_bench_plugins.learners.upgd:AdaptiveUpgd",
        "aid": "cl_bench_plugins.learners.aid:Aid",
        "aper": "cl_bench_plugins.learners.aper:Aper",
        "attention": "cl_bench_plugins.learners.attention:Attention",
        "avalanche": "cl_bench_plugins.avalanche.learner:Avalanche",
        "backprop": "cl_bench_plugins.learners.backprop:Backprop",
        "balanced-replay": "cl_bench_plugins.learners.balanced_replay:BalancedReplay",
        "bic": "cl_bench_plugins.learners.bic:Bic",
        "coda-prompt": "cl_bench_plugins.learners.coda_prompt:CodaPrompt",
        "constant": "cl_bench_plugins.learners.constant:Constant",
        "continual-backprop": "cl_bench_plugins.learners.continual_backprop:ContinualBackprop",
        "crelu": "cl_bench_plugins.learners.crelu:Crelu",
        "deep-fourier-features": "cl_bench_plugins.learners.deep_fourier:DeepFourierFeatures",
        "der": "cl_bench_plugins.learners.der:Der",
        "der-plus-plus": "cl_bench_plugins.learners.der:DerPlusPlus",
        "dual-prompt": "cl_bench_plugins.learners.dual_prompt:DualPrompt",
        "dynamic-expansion": "cl_bench_plugins.learners.dynamic_expansion:DynamicExpansion",
        "ease": "cl_bench_plugins.learners.ease:Ease",
        "er-ace": "cl_bench_plugins.learners.er_ace:ErAce",
        "ewc": "cl_bench_plugins.learners.ewc:Ewc",
        "fecam": "cl_bench_plugins.learners.fecam:Fecam",
        "fire": "cl_bench_plugins.learners.fire:Fire",
        "foster": "cl_bench_plugins.learners.foster:Foster",
        "gdumb": "cl_bench_plugins.learners.gdumb:Gdumb",
        "gem": "cl_bench_plugins.learners.gem:Gem",
        "generative-classifier": "cl_bench_plugins.learners.generative_classifier:GenerativeClassifier",
        "generative-replay": "cl_bench_plugins.learners.generative_replay:GenerativeReplay",
        "hare-and-tortoise": "cl_bench_plugins.learners.hare_and_tortoise:HareAndTortoise",
        "herded-replay": "cl_bench_plugins.learners.herded_replay:HerdedReplay",
        "icarl": "cl_bench_plugins.learners.icarl:Icarl",
        "inf-lora": "cl_bench_plugins.learners.inf_lora:InfLora",
        "joint": "cl_bench_plugins.learners.joint:Joint",
        "kernel-ridge": "cl_bench_plugins.learners.kernel_ridge:KernelRidge",
        "knn": "cl_bench_plugins.learners.knn:NearestNeighbours",
        "l2": "cl_bench_plugins.learners.l2:L2",
        "l2-init": "cl_bench_plugins.learners.l2_init:L2Init",
        "l2p": "cl_bench_plugins.learners.l2p:L2p",
        "layer-norm": "cl_bench_plugins.learners.layer_norm:LayerNorm",
        "linear-probe": "cl_bench_plugins.learners.linear_probe:LinearProbe",
        "lora": "cl_bench_plugins.learners.lora:SequentialLora",
        "lucir": "cl_bench_plugins.learners.lucir:Lucir",
        "lwf": "cl_bench_plugins.learners.lwf:Lwf",
        "mag-max": "cl_bench_plugins.learners.mag_max:MagMax",
        "maml": "cl_bench_plugins.learners.maml:Maml",
        "memo": "cl_bench_plugins.learners.memo:Memo",
        "mir": "cl_bench_plugins.learners.mir:Mir",
        "nearest-class-mean": "cl_bench_plugins.learners.nearest_class_mean:NearestClassMean",
        "normalize-and-project": "cl_bench_plugins.learners.normalize_and_project:NormalizeAndProject",
        "o-lora": "cl_bench_plugins.learners.o_lora:OLora",
        "online-ewc": "cl_bench_plugins.learners.ewc:OnlineEwc",
        "parseval": "cl_bench_plugins.learners.parseval:Parseval",
        "podnet": "cl_bench_plugins.learners.podnet:Podnet",
        "query-only": "cl_bench_plugins.learners.query_only:QueryOnly",
        "randumb": "cl_bench_plugins.learners.randumb:RanDumb",
        "ranpac": "cl_bench_plugins.learners.ranpac:Ranpac",
        "recursive-least-squares": "cl_bench_plugins.learners.least_squares:RecursiveLeastSquares",
        "redo": "cl_bench_plugins.learners.redo:Redo",
        "replay": "cl_bench_plugins.learners.replay:ExperienceReplay",
        "replay-all": "cl_bench_plugins.learners.replay:ReplayAll",
        "reset-at-boundaries": "cl_bench_plugins.learners.reset:ResetAtBoundaries",
        "scr": "cl_bench_plugins.learners.scr:Scr",
        "sd-lora": "cl_bench_plugins.learners.sd_lora:SdLora",
        "self-normalized-resets": "cl_bench_plugins.learners.self_normalized_resets:SelfNormalizedResets",
        "separate-networks": "cl_bench_plugins.learners.separate_networks:SeparateNetworks",
        "shrink-and-perturb": "cl_bench_plugins.learners.shrink_and_perturb:ShrinkAndPerturb",
        "si": "cl_bench_plugins.learners.si:Si",
        "slca": "cl_bench_plugins.learners.slca:Slca",
        "spectral-regularization": "cl_bench_plugins.learners.spectral:SpectralRegularization",
        "streaming-ewc": "cl_bench_plugins.learners.ewc:StreamingEwc",
        "streaming-lda": "cl_bench_plugins.learners.streaming_lda:StreamingLda",
        "streaming-mas": "cl_bench_plugins.learners.mas:StreamingMas",
        "streaming-si": "cl_bench_plugins.learners.si:StreamingSi",
        "swr": "cl_bench_plugins.learners.swr:SelectiveWeightReinitialization",
        "task-arithmetic": "cl_bench_plugins.learners.task_arithmetic:TaskArithmetic",
        "trac": "cl_bench_plugins.learners.trac:Trac",
        "upgd": "cl_bench_plugins.learners.upgd:Upgd",
        "weight-aligning": "cl_bench_plugins.learners.weight_aligning:WeightAligning",
        "weight-clipping": "cl_bench_plugins.learners.weight_clipping:WeightClipping",
        "xdg": "cl_bench_plugins.learners.xdg:Xdg",
    }


@cl_bench.hookimpl
def clbench_metrics() -> dict[str, str]:
    return {
        "accuracy-matrix": "cl_bench_plugins.metrics.so_far:AccuracyMatrix",
        "anytime-accuracy": "cl_bench_plugins.metrics.anytime:AnytimeAccuracy",
        "average-accuracy": "cl_bench_plugins.metrics.transfer:AverageAccuracy",
        "average-incremental-accuracy": "cl_bench_plugins.metrics.so_far:AverageIncrementalAccuracy",
        "backward": "cl_bench_plugins.metrics.scores:Backward",
        "backward-transfer": "cl_bench_plugins.metrics.transfer:BackwardTransfer",
        "balanced-accuracy": "cl_bench_plugins.metrics.so_far:BalancedAccuracy",
        "cumulative-online": "cl_bench_plugins.metrics.so_far:CumulativeOnline",
        "dead-units": "cl_bench_plugins.metrics.network_health:DeadUnits",
        "dormant-units": "cl_bench_plugins.metrics.network_health:DormantUnits",
        "effective-rank": "cl_bench_plugins.metrics.effective_rank:EffectiveRank",
        "feature-rank": "cl_bench_plugins.metrics.network_health:FeatureRank",
        "forgetting": "cl_bench_plugins.metrics.transfer:Forgetting",
        "forward": "cl_bench_plugins.metrics.scores:Forward",
        "forward-transfer": "cl_bench_plugins.metrics.transfer:ForwardTransfer",
        "online": "cl_bench_plugins.metrics.scores:Online",
        "pooled-accuracy": "cl_bench_plugins.metrics.so_far:PooledAccuracy",
        "retention": "cl_bench_plugins.metrics.scores:Retention",
        "stability-gap": "cl_bench_plugins.metrics.stability_gap:StabilityGap",
        "stable-rank": "cl_bench_plugins.metrics.network_health:StableRank",
        "weight-magnitude": "cl_bench_plugins.metrics.network_health:WeightMagnitude",
    }


@cl_bench.hookimpl
def clbench_networks() -> dict[str, str]:
    return {
        "convnet": "cl_bench_plugins.networks.convnet:ConvNet",
        "hugging-face": "cl_bench_plugins.networks.hugging_face:HuggingFace",
        "mlp": "cl_bench_plugins.networks.mlp:mlp",
        "resnet-18": "cl_bench_plugins.networks.resnet:ResNet18",
        "resnet-32": "cl_bench_plugins.networks.resnet:ResNet32",
        "timm": "cl_bench_plugins.networks.timm_model:Timm",
    }


@cl_bench.hookimpl
def clbench_trackers() -> dict[str, str]:
    return {
        "tensorboard": "cl_bench_plugins.trackers.tensorboard:TensorBoard",
        "wandb": "cl_bench_plugins.trackers.wandb:WeightsAndBiases",
    }


@cl_bench.hookimpl
def clbench_suites() -> dict[str, str]:
    shipped = files("cl_bench_suites").iterdir()
    return {path.name.removesuffix(".yaml"): str(path) for path in shipped if path.name.endswith(".yaml")}
