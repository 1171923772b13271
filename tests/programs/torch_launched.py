"""torch_launched.py accelerate | lightning STRATEGY: two workers on one GPU train a small model.
Rank 1 has a slow loader."""

import os
import sys
import time

import torch

os.environ["NCCL_HOSTID"] = str(os.getpid())  # this and the next let the ranks share one GPU
os.environ["ACCELERATE_BYPASS_DEVICE_MAP"] = "true"


def tokenize_slowly(rows):
    time.sleep(0.04 * (torch.distributed.get_rank() == 1))
    return torch.stack(rows)


def batches():
    return torch.utils.data.DataLoader(
        list(torch.randn(8 * 120, 256)), 8, collate_fn=tokenize_slowly
    )


if sys.argv[1] == "accelerate":
    import accelerate

    accelerator, model = accelerate.Accelerator(), torch.nn.Linear(256, 256)
    model, optimizer, loader = accelerator.prepare(
        model, torch.optim.SGD(model.parameters()), batches()
    )
    for batch in loader:
        accelerator.backward(model(batch).square().mean())
        optimizer.step()
        optimizer.zero_grad()
    accelerator.end_training()
else:
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(256, 256)

        def training_step(self, batch):
            return self.layer(batch).square().mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    if __name__ == "__main__":
        strategy = lightning.pytorch.strategies.DDPStrategy(
            parallel_devices=2 * [torch.device("cuda", 0)],
            start_method="spawn" if sys.argv[2] == "ddp_spawn" else "popen",
        )
        quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
        lightning.Trainer(strategy=strategy, max_epochs=1, **quiet).fit(Model(), batches())
