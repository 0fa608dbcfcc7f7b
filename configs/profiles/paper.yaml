# All the data, on GPUs.
train: {pretrain_steps: 100000, steps: 20000, batch: 8, crop: 128, pretrain_lr: 1e-3, lr: 3e-4}
