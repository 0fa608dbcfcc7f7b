# Minutes on two cores.
subset: {clips: 12, frames: 16, size: 256}
train: {pretrain_steps: 600, steps: 200, batch: 4, crop: 32}
