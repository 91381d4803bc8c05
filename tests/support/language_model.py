"""A mock of an OpenAI-compatible endpoint that labels the texts of the tiny corpus."""

import contextlib
import json

from tests.support.corpora import CORPUS
from tests.support.servers import serve_on_loopback


def make_completion(content, finish_reason="stop"):
    choice = {"message": {"content": content}, "finish_reason": finish_reason}
    usage = {"prompt_tokens": 100, "completion_tokens": 7}
    return 200, json.dumps({"choices": [choice], "usage": usage}).encode()


def answer_from_corpus(passage):
    """Returns the gold labels of the document whose first words start `passage`."""
    document = next(d for d in CORPUS if passage.startswith(f"[1] {d.text[:12]}"))
    quote = document.get_entity_text
    answer = {
        "entities": [{"text": quote(e), "label": e.label} for e in document.entities],
        "relations": [
            {"sentence": 1, "head": quote(head), "label": relation.label, "tail": quote(tail)}
            for head, relation, tail in document.triples()
        ],
    }
    return make_completion(json.dumps(answer))


@contextlib.contextmanager
def serve_language_model(answer_passage=answer_from_corpus):
    """Yields the URL and the list of requests. `answer_passage` gets the prompt's last text."""
    requests = []

    def handle_request(path, body, headers):
        requests.append(request := json.loads(body))
        prompt = request["messages"][0]["content"]
        return answer_passage(prompt.rpartition("\nText:\n")[2].removesuffix("\nAnswer:"))

    with serve_on_loopback(handle_request) as url:
        yield url, requests
