"""Real libraries and small real models give the same results with our tokenizer as with the stock one."""

import pytest
import transformers
from transformers import AutoTokenizer

import streamtok
from streamtok import Tokenizer
from streamtok.integrations.transformers.tokenizer import TransformersTokenizer
from tests import support
from tests.integrations.transformers.beside import forbid_stock_encoding

pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore", "error:.*keeps its stock tokenizer")]

SENTENCES = ["Wolfgang Amadeus Mozart left Salzburg for Vienna.", "Naïve Zoë works at Anthropomorphica in Kraków 🚀"]


@pytest.fixture
def same(monkeypatch):
    """Runs a job as it is, and then under the patch with `tokenizers` unable to encode or decode."""

    def compare(job):
        expected = job()
        with monkeypatch.context() as patch, streamtok.patch_transformers():
            forbid_stock_encoding(patch)
            assert job() == expected
        return expected

    return compare


def document():
    return "\n\n".join(support.corpus_sample("english", 8, 600) + support.corpus_sample("multilingual", 4, 300))


def test_text_classification_pipeline(same):
    model = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    results = same(lambda: transformers.pipeline(model=model, task="text-classification")(SENTENCES, batch_size=2))
    assert len(results) == 2


def test_token_classification_pipeline(same):
    def job():
        find = transformers.pipeline("token-classification", model="dslim/bert-base-NER")
        find.tokenizer.model_max_length = 12
        return [find(SENTENCES, aggregation_strategy=strategy, stride=3) for strategy in ("simple", "first")]

    assert "Vienna" in [entity["word"] for entity in same(job)[1][0]]


def test_extractive_question_answering(same):
    """`transformers` 5 has no pipeline for this; these are the steps of its guide."""
    name = "distilbert/distilbert-base-cased-distilled-squad"
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(name)

    def job():
        options = {"truncation": "only_second", "max_length": 24, "stride": 4, "padding": True, "return_tensors": "pt"}
        context, tok = " ".join(SENTENCES), AutoTokenizer.from_pretrained(name)
        batch = tok("Where did Mozart go?", context, return_overflowing_tokens=True, **options)
        scores = model(batch["input_ids"], batch["attention_mask"])
        first, last = (int(logits[0].argmax()) for logits in (scores.start_logits, scores.end_logits))
        answer = context[batch.token_to_chars(0, first).start : batch.token_to_chars(0, last).end]
        return answer, batch.sequence_ids(1), batch.char_to_token(0, context.index("Vienna"), 1)

    assert "Vienna" in same(job)[0]


def test_generation_with_stop_strings_and_its_pipeline(same):
    from transformers.generation import stopping_criteria

    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)

    def generate(tok):
        stopping_criteria.STOP_STRING_EMBEDDING_CACHE.clear()
        prompt = tok("The capital of France is", return_tensors="pt")
        ids = model.generate(**prompt, max_new_tokens=30, do_sample=False, stop_strings=["e Fr", "."], tokenizer=tok)
        pipeline = transformers.pipeline("text-generation", model=model, tokenizer=tok)
        return tok.decode(ids[0]), ids.shape[1], pipeline(SENTENCES, max_new_tokens=4, do_sample=False)

    expected = same(lambda: generate(AutoTokenizer.from_pretrained(name)))
    assert expected[1] < 35
    assert generate(Tokenizer.from_pretrained(name).as_transformers()) == expected


def test_data_collators(same):
    def job():
        tok = AutoTokenizer.from_pretrained(support.model_path("bert-cased"))
        texts = support.corpus_sample("english", 6, 150)
        rows = [tok(text) for text in texts]
        labelled = [{**row, "labels": [-100 if word is None else word for word in row.word_ids()]} for row in rows]
        with_offsets = [tok(text, return_offsets_mapping=True, max_length=20, truncation=True) for text in texts]
        batches = [
            transformers.DataCollatorWithPadding(tok, pad_to_multiple_of=8)(rows),
            transformers.DataCollatorForTokenClassification(tok)(labelled),
            transformers.DataCollatorForSeq2Seq(tok)([tok(text, text_target=text[:40]) for text in texts]),
            transformers.DataCollatorForLanguageModeling(tok, seed=1)(rows),
            transformers.DataCollatorForLanguageModeling(tok, whole_word_mask=True, seed=1)(with_offsets),
        ]
        assert all(tok.mask_token_id in batch["input_ids"] for batch in batches[3:])
        return [{name: value.tolist() for name, value in batch.items()} for batch in batches]

    same(job)


def test_sentence_transformers(same, tmp_path):
    from sentence_transformers import SentenceTransformer

    def job():
        model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
        model.save(str(tmp_path))
        texts = [*SENTENCES, document()]
        return [each.encode(texts).tolist() for each in (model, SentenceTransformer(str(tmp_path), device="cpu"))]

    assert len(same(job)[0]) == 3


def test_langchain(same):
    from langchain_text_splitters import RecursiveCharacterTextSplitter

    def split(tok):
        splitter = RecursiveCharacterTextSplitter.from_huggingface_tokenizer(tok, chunk_size=60, chunk_overlap=10)
        return splitter.split_text(document())

    expected = same(lambda: split(AutoTokenizer.from_pretrained(support.model_path("gpt2"))))
    assert len(expected) > 10
    assert split(support.load("gpt2").as_transformers()) == expected


def test_chonkie(same):
    import chonkie

    def split(tok):
        chunkers = (chonkie.TokenChunker, chonkie.SentenceChunker, chonkie.RecursiveChunker)
        chunks = [chunk for chunker in chunkers for chunk in chunker(tokenizer=tok, chunk_size=60)(document())]
        return [(chunk.text, chunk.start_index, chunk.token_count) for chunk in chunks]

    expected = same(lambda: split(AutoTokenizer.from_pretrained(support.model_path("gpt2"))))
    assert len(expected) > 30
    assert split(support.load("gpt2").as_transformers()) == expected


def test_datasets_map_in_several_processes(same):
    import datasets

    data = datasets.Dataset.from_dict({"text": support.corpus_sample("multilingual", 200, 200)})

    def encode(tok):
        def work(rows):
            batch = tok(rows["text"], truncation=True, max_length=48, padding="max_length")
            return {**batch, "words": [batch.word_ids(row) for row in range(len(rows["text"]))]}

        return data.map(work, batched=True, batch_size=32, num_proc=2).to_dict()

    expected = same(lambda: encode(AutoTokenizer.from_pretrained(support.model_path("bert-cased"))))
    ours = support.load("bert-cased").as_transformers()
    fingerprint = datasets.fingerprint.Hasher.hash(ours)
    assert isinstance(ours, TransformersTokenizer) and encode(ours) == expected
    ours(SENTENCES, padding=True)
    assert datasets.fingerprint.Hasher.hash(ours) == fingerprint
