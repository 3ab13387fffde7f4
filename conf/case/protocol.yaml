# Your own protocol: one pick among fixed candidates for several people, with checks.
defaults: [_protocol, _self_]

path: ??? # a YAML file with the keys of conf/case/duo.yaml
