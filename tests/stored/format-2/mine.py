def retrieve(query, depth, misses=0):
    return [*(f"miss{n}" for n in range(misses + int(query.id[1:]) % 2)), "hit"][:depth]
