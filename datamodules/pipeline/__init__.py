"""From a reader's frames to training batches."""
