# Every eligible item.
type: full
