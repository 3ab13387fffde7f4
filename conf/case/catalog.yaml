# Your own catalogue under the playlist rules: one request, or one for each of its playlists.
defaults: [_playlist, _self_]

type: catalog
path: ???
seed_items: null # ids for one request; null: halve each playlist into seeds and judgments
columns: # a name or a position from 1; null: look for the usual names; none: do without
  id: null
  title: null
  artist: null
  year: null # years or dates
  popularity: null # 0 to 100
  plays: null
  styles: null
  genres: null
  vector: null # a list column, numeric columns such as [energy, valence] or dim_*, or an .npy file
  playlist: null
default:
  redact: true
