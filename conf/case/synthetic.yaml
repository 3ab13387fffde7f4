# A generated playlist library of any size, with gaps in its metadata.
defaults: [_playlist, _self_]

type: synthetic
tracks: 10000 # the library's size
requests: 20 # how many playlists are asked for
seeds_per_request: 3 # seed tracks of each
