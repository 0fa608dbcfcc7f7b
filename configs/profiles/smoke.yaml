# A few steps on a tiny sample: for tests.
sample: tiny
subset: {clips: 3, frames: 9, size: 48}
train: {pretrain_steps: 4, steps: 3, batch: 2, crop: 16}
