# The items that a log of impressions showed for the query, in their usual order.
type: logged
