"""Stands in for the model. The servers, the scheduler, the prefix cache, the grammars and the sampler are SGLang's own.

The next id of the script gets the highest score, so it is sampled unless a grammar forbids it.
"""

import json
import os
from pathlib import Path

import torch
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.managers.tp_worker import TpModelWorker

FOLDER = Path(os.environ["STANDIN_FOLDER"])
requests = []


def forward_batch_generation(worker, batch, *args, stock=TpModelWorker.forward_batch_generation, **options):
    requests[:] = batch.reqs
    return stock(worker, batch, *args, **options)


TpModelWorker.forward_batch_generation = forward_batch_generation


class LlamaForCausalLM(torch.nn.Module):
    def __init__(self, config, **_):
        super().__init__()
        self.config = config

    def load_weights(self, weights):
        pass

    def forward(self, *args, **options):
        script = json.loads((FOLDER / "script.json").read_text())
        scores = torch.zeros(len(requests), self.config.vocab_size)
        for row, request in zip(scores, requests, strict=True):
            if not request.output_ids:
                (FOLDER / "prompt.json").write_text(json.dumps(list(request.origin_input_ids)))
            row[script[min(len(request.output_ids), len(script) - 1)]] = 100
        return LogitsProcessorOutput(next_token_logits=scores)


EntryClass = LlamaForCausalLM
