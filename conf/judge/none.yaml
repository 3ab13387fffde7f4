# No judge: answers get only the measures that need none.
type: none
