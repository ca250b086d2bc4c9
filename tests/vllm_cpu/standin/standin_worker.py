"""Stands in for vLLM's GPU worker. The API server, renderer, scheduler, prefix cache and grammars are vLLM's own.

It samples greedily from the model in `transformers`, or plays the ids of a request's `vllm_xargs={"script": "1,2,3"}`.
For routes without that field, the folder $STANDIN_FOLDER holds the script, and gets the ids of the last prompt. Where a
grammar forbids the next id of a script, the first id that it allows is played.
"""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat
from pathlib import Path

import numpy as np
import torch
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.kv_cache_interface import AttentionSpec
from vllm.v1.outputs import LogprobsLists, ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

TOP = 5


@dataclass
class Generation:
    unseen_ids: list[int]
    prompt_left: int
    script: Iterator[int] | None
    cache: object = None


class Worker(WorkerBase):
    def _nothing(self, *args, **kwargs):
        pass

    init_device = load_model = initialize_from_config = reset_encoder_cache = _nothing

    def get_supported_tasks(self):
        return ("generate",)

    def get_supported_kv_cache_layouts(self):
        return ["LBNHC"]

    def determine_available_memory(self):
        return 1 << 22

    def compile_or_warm_up_model(self):
        self.generations = {}
        return CompilationTimes(0.0, 0.0)

    def get_kv_cache_layer_configs(self):
        spec = AttentionSpec(block_size=16, num_kv_heads=1, head_size=1, dtype=torch.float32)
        return {"model.layers.0.attn": FullAttentionManager.layer_config(spec)}

    def execute_model(self, step):
        for name in step.finished_req_ids:
            self.generations.pop(name, None)
        for request in step.scheduled_new_reqs:
            ids, script = list(request.prefill_token_ids), (request.sampling_params.extra_args or {}).get("script")
            script = map(int, str(script).split(",")) if script else None
            if folder := os.environ.get("STANDIN_FOLDER"):
                Path(folder, "prompt.json").write_text(json.dumps(ids))
                if not script and (given := json.loads(Path(folder, "script.json").read_text())):
                    script = chain(given, repeat(given[-1]))
            self.generations[request.req_id] = Generation(ids, len(ids) - request.num_computed_tokens, script)
        self.step = step
        return None if step.total_num_scheduled_tokens else ModelRunnerOutput(req_ids=[])

    def sample_tokens(self, grammar):
        masks = (
            dict(zip(grammar.structured_output_request_ids, grammar.grammar_bitmask, strict=False)) if grammar else {}
        )
        sampled, top_ids, top_scores = [], [], []
        for name, scheduled in self.step.num_scheduled_tokens.items():
            generation = self.generations[name]
            generation.prompt_left -= scheduled
            if generation.prompt_left > 0:
                ids, scores = [0] * TOP, [0.0] * TOP
                sampled.append([])
            else:
                ids, scores = self._likeliest(generation, masks.get(name))
                generation.unseen_ids = ids[:1]
                sampled.append(ids[:1])
            top_ids.append(ids[:1] + ids)
            top_scores.append(scores[:1] + scores)
        logprobs = LogprobsLists(np.array(top_ids), np.array(top_scores), np.ones(len(sampled), int))
        names = list(self.step.num_scheduled_tokens)
        return ModelRunnerOutput(req_ids=names, sampled_token_ids=sampled, logprobs=logprobs)

    @torch.no_grad()
    def _likeliest(self, generation, mask):
        """The likeliest next ids, and the logarithms of their chances."""
        allowed = None if mask is None else np.unpackbits(mask.view(np.uint8), bitorder="little")
        if generation.script:
            played = next(generation.script)
            played = played if allowed is None or allowed[played] else int(allowed.argmax())
            return [played, *range(1, TOP)], [-float(rank) for rank in range(TOP)]
        output = self._model(torch.tensor([generation.unseen_ids]), past_key_values=generation.cache, logits_to_keep=1)
        generation.cache, scores = output.past_key_values, output.logits[0, -1].log_softmax(-1)
        if allowed is not None:
            scores[torch.from_numpy(allowed[: len(scores)] == 0)] = -9999
        top = scores.topk(TOP)
        return top.indices.tolist(), top.values.tolist()

    @cached_property
    def _model(self):
        from transformers import AutoModelForCausalLM

        torch.set_num_threads(1)
        return AutoModelForCausalLM.from_pretrained(self.model_config.model, dtype=torch.float32)
