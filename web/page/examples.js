"use strict";

const EXAMPLE_SCRIPT = `#!/bin/bash
# Llama 3.1 8B on one node
export CUDA_DEVICE_MAX_CONNECTIONS=1
TP=\${TP:-1}
torchrun --nnodes 1 \\
  --nproc-per-node 8 \\
  pretrain_gpt.py --bf16 \\
  --tensor-model-parallel-size $TP \\
  --micro-batch-size 4 \\
  --global-batch-size 64 \\
  --seq-length 8192 \\
  --max-position-embeddings 8192 \\
  --use-distributed-optimizer \\
  --num-layers 32 \\
  --hidden-size 4096 \\
  --ffn-hidden-size 14336 --swiglu \\
  --num-attention-heads 32 \\
  --group-query-attention \\
  --num-query-groups 8 \\
  --vocab-size 128256 \\
  --normalization RMSNorm \\
  --position-embedding-type rope \\
  --untie-embeddings-and-output-weights \\
  --disable-bias-linear \\
  --attention-dropout 0 \\
  --hidden-dropout 0 --lr 3e-4
`;

// The first of each command is where it starts.
const EXAMPLES = [
  {
    title: "Llama 3.1 70B on 64 H100s",
    command: "plan",
    values: "model=llama-3.1-70b device=h100-sxm devices=64 seq-length=8k global-batch-size=256",
  },
  {
    title: "A 32B LoRA on two L40S cards",
    command: "plan",
    values: "model=qwen3-32b device=l40s devices=2 seq-length=2k global-batch-size=16 " +
        "framework=transformers lora-rank=16",
  },
  {
    title: "DeepSeek-V3 on 2,048 H800s",
    command: "plan",
    values: "model=deepseek-v3 device=h800 devices=2048 seq-length=4k global-batch-size=15360",
  },
  {
    title: "The cost of 2T tokens within 30 days",
    command: "size",
    values: "model=qwen3.5-35b-a3b device=gb200 seq-length=4k global-batch-size=4096 tokens=2t " +
        "days=30 price-per-device-hour=6",
  },
  {
    title: "A script that runs out of memory",
    command: "check",
    values: "device=h100-sxm",
    script: EXAMPLE_SCRIPT,
  },
];
