# A generated playlist library of any size, with gaps in its metadata.
defaults: [_playlist, _self_]

type: synthetic
tracks: 10000
requests: 20
seeds_per_request: 3
