"""BM25 search over short documents, by SQLite's FTS5."""

import re
import sqlite3
import threading
import weakref
from collections.abc import Iterable

MAX_HITS = 5
NEAR_BEST = 0.8  # a document that scores under this share of the best is no hit
_MAX_WORDS = 64


class Bm25Index:
    def __init__(self, documents: Iterable[str]) -> None:
        self._lock = threading.Lock()  # episodes share an index, each from a thread of its own
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._db.execute("CREATE VIRTUAL TABLE documents USING fts5(body, tokenize='porter unicode61')")
        self._db.executemany("INSERT INTO documents VALUES (?)", [(document,) for document in documents])

    def scores(self, query: str) -> dict[str, float]:
        """Score each document that has a word of the query, best first. Ties keep their insertion order."""
        words = list(dict.fromkeys(re.findall(r"[^\W_]+", query.lower())))[:_MAX_WORDS]
        if not words:
            return {}
        match = " OR ".join(f'"{word}"' for word in words)  # in quotes, no word is an operator
        ranking = "SELECT body, -bm25(documents) AS score FROM documents(?) ORDER BY score DESC, rowid"
        with self._lock:
            return dict(self._db.execute(ranking, [match]))

    def search(self, query: str) -> list[str]:
        scores = self.scores(query)
        threshold = NEAR_BEST * max(scores.values(), default=0)
        return [document for document, score in scores.items() if score >= threshold][:MAX_HITS]
