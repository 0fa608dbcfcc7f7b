"""Dataset readers, the frame store, sampling and LightningDataModules."""
