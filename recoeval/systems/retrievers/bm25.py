"""BM25 over each document's title and text."""

from recoeval.core.context import Context, Retriever
from recoeval.systems.text.chunks import chunks_for
from recoeval.systems.text.lexical import LexicalSearch, lexical_index
from recoeval.systems.text.ranking import DocumentRetriever
from recoeval.systems.text.settings import LexicalSettings


class Settings(LexicalSettings):
    def build(self, context: Context) -> Retriever:
        chunks = chunks_for(context, self)
        search = LexicalSearch(lexical_index(context, chunks, self))
        return DocumentRetriever(context, self, chunks, search)
