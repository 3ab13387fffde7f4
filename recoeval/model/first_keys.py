"""The keys that stored configs and fingerprints hold even while they have their default.

These are the keys of release 0.1.0, and those that the new options of 0.2.0 came with. The table is
frozen: a change to it would make users' baselines stop matching. Any other key is left out at its
default, so a new key needs no entry.
"""

from functools import cache

# A section's entry applies to all of its options.
_KEYS = {
    "case": """
        type name limit max_queries constraints constraints.field constraints.min constraints.max
        constraints.exclude constraints.max_per_value allow_seen slices default default.retriever
        default.strategy default.provider default.judge default.references default.measures
        default.redact
    """,
    "case=beir": "path subset",
    "case=catalog": """
        year_min year_max artist_max min_score mode per_seed_limit weights weights.sonic
        weights.popularity weights.style weights.genre weights.era weights.novelty path columns
        columns.id columns.title columns.artist columns.year columns.popularity columns.plays
        columns.styles columns.genres columns.vector columns.playlist seed_items
    """,
    "case=interactions": """
        split cutoff min_rating graded write_split path test items columns columns.user columns.item
        columns.rating columns.time columns.id columns.title columns.vector
    """,
    "case=playlist_fixture": """
        year_min year_max artist_max min_score mode per_seed_limit weights weights.sonic
        weights.popularity weights.style weights.genre weights.era weights.novelty library
        seed_items
    """,
    "case=protocol": """
        version prompt occasion people people.name people.reference people.signals people.tone
        candidates candidates.title candidates.id candidates.description candidates.traits
        candidates.fields candidates.role candidates.signals checks checks.any_of checks.all_of
        checks.none_of checks.min_characters checks.max_characters questions human_measure path
    """,
    "case=python": "target params relevant_from",
    "case=qa": "path corpus",
    "case=qrels": "path relevant_from queries columns.query columns.item columns.grade",
    "case=shop": "split cutoff min_rating graded write_split",
    "case=speech": "path",
    "case=synthetic": """
        year_min year_max artist_max min_score mode per_seed_limit weights weights.sonic
        weights.popularity weights.style weights.genre weights.era weights.novelty tracks requests
        seeds_per_request
    """,
    "case=traces": """
        path columns columns.id columns.question columns.contexts columns.answer columns.reference
        columns.latency columns.cost slice_by latency_unit
    """,
    "retriever": "type depth",
    "retriever=als": "factors l2 alpha iterations",
    "retriever=bm25": "chunk_size chunk_overlap k1 b",
    "retriever=command": "params timeout concurrency version argv",
    "retriever=ease": "l2",
    "retriever=file": "path order",
    "retriever=http": "params timeout concurrency version url headers",
    "retriever=hybrid": "chunk_size chunk_overlap k1 b rrf_k",
    "retriever=item_knn": "neighbors shrink",
    "retriever=naive": "chunk_size chunk_overlap",
    "retriever=next_item": """
        window distance_decay backward source_damping target_damping shrink neighbors history
        age_decay
    """,
    "retriever=pathrag": "chunk_size chunk_overlap k1 b triples starts hops decay prune",
    "retriever=python": "params timeout concurrency target batch_size",
    "retriever=sparse_ease": "l2 block max_weights",
    "retriever=vectors": "users items user_ids item_ids similarity",
    "strategy": "type",
    "strategy=agentic": "rounds passages assess_prompt answer_prompt",
    "strategy=bridge_fit": "prompt",
    "strategy=command": "params timeout concurrency version argv send_candidates",
    "strategy=current": """
        weights weights.sonic weights.popularity weights.style weights.genre weights.era
        weights.novelty
    """,
    "strategy=file": "path order",
    "strategy=http": "params timeout concurrency version url headers send_candidates",
    "strategy=llm_pick": "prompt shuffle",
    "strategy=mmr": "diversity",
    "strategy=python": "params timeout concurrency target batch_size",
    "strategy=rerank": "candidates",
    "provider": "type repeats",
    "provider=dry": """
        model embedding_model transcription_model language temperature max_tokens max_tokens_field
        options cassette base_url max_calls max_usd prices prices.input prices.output
        prices.embedding prices.audio_minute api_key_env reuse concurrency retries timeout
    """,
    "provider=live": """
        model embedding_model transcription_model language temperature max_tokens max_tokens_field
        options cassette base_url max_calls max_usd prices prices.input prices.output
        prices.embedding prices.audio_minute api_key_env reuse concurrency retries timeout
    """,
    "provider=local": "model rerank_model transcription_model language cache",
    "provider=replay": """
        model embedding_model transcription_model language temperature max_tokens max_tokens_field
        options cassette base_url max_calls max_usd prices prices.input prices.output
        prices.embedding prices.audio_minute api_key_env reuse concurrency retries timeout
    """,
    "judge": "type",
    "judge=llm": "prices.input prices.output prices.embedding prices.audio_minute",
    "judge=nli": "model",
    "judge=ragas": "prices.input prices.output prices.embedding prices.audio_minute",
    "drift": "type dir name measures tolerance tolerances min_effect alpha exact",
    "output": "dir file keep redact format provenance resume",
}


@cache
def first_keys(section: str, option: str | None) -> frozenset[str]:
    entries = _KEYS.get(section, ""), _KEYS.get(f"{section}={option}", "")
    return frozenset(" ".join(entries).split())
