# A sample of each layout in recoeval/io/layouts.py, with a value that is worked out by hand.
# `file` is the case's file, `job` has any further settings, and `expect` names parts of the report.

# Judgments are scored against run.csv, which ranks b above a for query 1, and c above d for 2.
# With a and c relevant, mrr is (1/2 + 1) / 2.
WANDS:
  file: "id\tquery_id\tproduct_id\tlabel\n0\t1\ta\tExact\n1\t1\tb\tIrrelevant\n2\t2\tc\tPartial\n"
  expect: {system.measures.mrr: 0.75, system.measures.cg@2: 1.5}
ESCI:
  file: |
    example_id,query,query_id,product_id,product_locale,esci_label,small_version,large_version,split
    0,mug,1,a,us,E,1,1,test
    1,mug,1,b,us,S,1,1,test
    2,lamp,2,c,us,E,1,1,test
    3,lamp,2,d,us,C,1,1,test
  expect: {system.measures.mrr: 0.75, system.measures.cg@2: 1.055}
RankLib:
  file: |
    # qid:1: tea mug
    2 qid:1 1:0.3 2:7 # a tea mug
    0 qid:1 1:0.9 2:1 #docid = b inc = 1
    1    qid:2 #    c; "desk lamp"
         qid:2 #    d; "desk lamp"
  expect: &graded {system.measures.mrr: 0.75, system.measures.cg@2: 1.5}
Quepid CSV:
  file: "query,docid,rating\n1,a,2.0\n1,b,\n2,c,1.0\n3,,"
  expect: {system.measures.mrr: 0.5}
Quepid JSON:
  file: |
    {"case_name": "shop", "queries": [{"query_text": "1", "ratings": {"a": 2, "b": 0}},
      {"query_text": "2", "ratings": {"c": 1, "d": null}}, {"query_text": "3", "ratings": {}}]}
  expect: {system.measures.mrr: 0.5, system.measures.cg@2: 1}
OpenSearch Search Relevance judgments:
  file: |
    {"name": "Shop", "type": "IMPORT_JUDGMENT", "judgmentRatings": [
      {"query": "1", "ratings": [{"docId": "a", "rating": "2.000"}, {"docId": "b", "rating": "0.000"}]},
      {"query": "2", "ratings": [{"docId": "c", "rating": "1.000"}]}]}
  expect: *graded
OpenSearch stored judgments:
  file: |
    {"took": 3, "hits": {"hits": [{"_id": "j1", "_source": {"id": "j1", "judgmentRatings": [
      {"query": "1", "ratings": [{"docId": "a", "rating": "2.000"}, {"docId": "b", "rating": "0.000"}]},
      {"query": "2", "ratings": [{"docId": "c", "rating": "1.000"}]}]}}]}}
  expect: *graded
Elasticsearch _rank_eval request:
  file: |
    {"requests": [
      {"id": "1", "request": {"query": {"match": {"title": "mug"}}}, "ratings": [
        {"_index": "shop", "_id": "a", "rating": 2}, {"_index": "shop", "_id": "b", "rating": 0}]},
      {"id": "2", "template_id": "plain", "ratings": [{"_index": "shop", "_id": "c", "rating": 1}]},
      {"id": "3", "template_id": "plain", "ratings": []}],
     "metric": {"precision": {"k": 10}}}
  expect: {system.measures.mrr: 0.5, system.measures.cg@2: 1}

# In each log, one user has x and then y, a second has x and then z, and a third has only y. Some are
# written newest first. With each user's last row held out, the most popular unseen item is y, which
# is right for one of two users. In any other order it is right for both or for none.
OTTO sessions:
  file: |
    {"session": 1, "events": [{"aid": 8, "ts": 1660000002000, "type": "carts"}, {"aid": 7, "ts": 1660000001000, "type": "clicks"}]}
    {"session": 2, "events": [{"aid": 9, "ts": 1660000004000, "type": "orders"}, {"aid": 7, "ts": 1660000003000, "type": "clicks"}]}
    {"session": 3, "events": [{"aid": 8, "ts": 1660000005000, "type": "clicks"}]}
  job: ["case.events=[carts,orders]"]
  expect: &log {system.measures.recall@1: 0.5, case.queries: 2, case.audit.training_items: 2}
OTTO events:
  file: |
    session,aid,ts,type
    1,8,1660000002,1
    1,7,1660000001,0
    2,9,1660000004,2
    2,7,1660000003,0
    3,8,1660000005,0
  expect: *log
MIND behaviors:
  file: "\
    1\tU1\t11/10/2019 1:00:00 PM\tN5 N6\tN4-0 N8-1\n\
    2\tU1\t11/10/2019 9:00:00 AM\tN5 N6\tN7-1 N4-0 N1-0\n\
    3\tU2\t11/9/2019 9:00:00 AM\t\tN7-1\n\
    4\tU2\t11/11/2019 9:00:00 AM\t\tN9-1 N4-0\n\
    5\tU3\t11/9/2019 9:00:00 AM\tN5\tN8-1 N4-0\n\
    6\tU3\t11/12/2019 9:00:00 AM\tN5\tN4-0 N1-0\n"
  # Each user's last click is held out. N5, N6 and N7 are trained on, and N4 was only shown.
  expect: {case.queries: 3, case.audit.training_items: 3, case.audit.training_rows: 5}
MIND impressions:
  file: "\
    1\tU1\t11/10/2019 1:00:00 PM\tN5 N6\tN4-0 N8-1\n\
    2\tU2\t11/10/2019 9:00:00 AM\t\tN7-1 N4-0 N1-1\n"
  expect: &impressions {system.measures.expected_clicks@1: 0.5, case.impressions: 5}
Open Bandit:
  file: |
    ,item_id,position,click,propensity_score,user_feature_0,user_feature_1
    0,2,1,1,0.5,a,b
    1,3,2,0,0.5,a,b
    2,2,1,0,0.5,a,c
    3,3,1,1,0.5,a,c
  expect: {system.measures.expected_clicks@1: 0.5, case.queries: 2}
OpenSearch UBI events:
  file: |
    {"action_name": "search", "query_id": "r1", "user_query": "hat", "event_attributes": {}}
    {"action_name": "impression", "query_id": "r1", "user_query": "hat", "event_attributes": {"object": {"object_id": "a"}, "position": {"ordinal": 1}}}
    {"action_name": "impression", "query_id": "r1", "user_query": "hat", "event_attributes": {"object": {"object_id": "b"}, "position": {"ordinal": 2}}}
    {"action_name": "impression", "query_id": "r1", "user_query": "hat", "event_attributes": {"object": {"object_id": "c"}, "position": {"ordinal": 3}}}
    {"action_name": "click", "query_id": "r1", "user_query": "hat", "event_attributes": {"object": {"object_id": "a"}, "position": {"ordinal": 1}}}
    {"action_name": "click", "query_id": "r1", "user_query": "hat", "event_attributes": {"object": {"object_id": "a"}, "position": {"ordinal": 1}}}
    {"action_name": "impression", "query_id": "r2", "user_query": "hat", "event_attributes": {"object": {"object_id": "b"}, "position": {"ordinal": 1}}}
    {"action_name": "impression", "query_id": "r2", "user_query": "hat", "event_attributes": {"object": {"object_id": "a"}, "position": {"ordinal": 2}}}
    {"action_name": "click", "query_id": "r2", "user_query": "hat", "event_attributes": {"object": {"object_id": "a"}, "position": {"ordinal": 2}}}
  expect: *impressions
Steam user reviews:
  file: |
    {'user_id': 'u1', 'user_url': 'u', 'reviews': [{'posted': 'Posted May 20.', 'item_id': '8', 'recommend': True, 'review': "It's fun"}, {'posted': 'Posted November 5, 2015.', 'item_id': '7', 'recommend': True, 'review': ''}]}
    {'user_id': 'u2', 'user_url': 'u', 'reviews': [{'posted': 'Posted June 1, 2014.', 'item_id': '9', 'recommend': False, 'review': ''}, {'posted': 'Posted July 4, 2013.', 'item_id': '7', 'recommend': True, 'review': ''}]}
    {'user_id': 'u3', 'user_url': 'u', 'reviews': [{'posted': 'Posted July 4, 2013.', 'item_id': '8', 'recommend': True, 'review': ''}]}
    {'user_id': 'u4', 'user_url': 'u', 'reviews': []}
  expect: *log
Steam user items:
  file: |
    {'user_id': 'u1', 'items_count': 2, 'steam_id': '71', 'items': [{'item_id': '7', 'item_name': 'X', 'playtime_forever': 6}, {'item_id': '8', 'item_name': 'Y', 'playtime_forever': 0}]}
    {'user_id': 'u2', 'items_count': 2, 'steam_id': '72', 'items': [{'item_id': '7', 'item_name': 'X', 'playtime_forever': 2}, {'item_id': '9', 'item_name': 'Z', 'playtime_forever': 1}]}
    {'user_id': 'u3', 'items_count': 1, 'steam_id': '73', 'items': [{'item_id': '8', 'item_name': 'Y', 'playtime_forever': 3}]}
  expect: *log
Steam reviews:
  file: |
    {u'username': u'u1', u'product_id': u'8', u'date': u'2017-12-17', u'early_access': False}
    {u'username': u'u1', u'product_id': u'7', u'date': u'2017-10-02', u'early_access': False, u'user_id': u'71'}
    {u'username': u'u2', u'product_id': u'9', u'date': u'2017-12-17', u'early_access': True}
    {u'username': u'u2', u'product_id': u'7', u'date': u'2016-01-30', u'early_access': False}
    {u'username': u'Zo\xeb', u'product_id': u'8', u'date': u'2017-12-17', u'early_access': False}
  expect: *log
Steam recommendations:
  file: |
    app_id,helpful,funny,date,is_recommended,hours,user_id,review_id
    8,0,0,2022-12-12,true,3.5,1,0
    7,0,0,2022-02-12,true,1.5,1,1
    9,2,0,2022-12-12,false,0.5,2,2
    7,0,1,2021-12-12,true,9.0,2,3
    8,0,0,2022-12-12,true,2.0,3,4
  expect: *log
Steam 200k:
  file: |
    1,"Rock, Paper 2",purchase,1.0,0
    1,"Rock, Paper 2",play,12.5,0
    1,"Yard",purchase,1.0,0
    2,"Rock, Paper 2",purchase,1.0,0
    2,"Zoo Days",purchase,1.0,0
    3,"Yard",purchase,1.0,0
  expect: *log
Goodreads:
  file: |
    {"user_id": "u1", "book_id": "8", "rating": 4, "date_added": "Tue Oct 17 09:40:11 -0700 2017", "date_updated": "Tue Oct 17 09:40:11 -0700 2017", "read_at": ""}
    {"user_id": "u1", "book_id": "7", "rating": 5, "date_added": "Tue Oct 17 10:40:11 +0100 2017", "date_updated": "Mon Jan 01 00:00:00 -0800 2018", "read_at": ""}
    {"user_id": "u2", "book_id": "9", "rating": 3, "date_added": "Fri Apr 07 09:40:11 -0700 2017", "date_updated": "Fri Apr 07 09:40:11 -0700 2017", "read_at": ""}
    {"user_id": "u2", "book_id": "7", "rating": 5, "date_added": "Wed Sep 07 09:40:11 -0700 2016", "date_updated": "Mon Jan 01 00:00:00 -0800 2018", "read_at": ""}
    {"user_id": "u3", "book_id": "8", "rating": 2, "date_added": "Tue Oct 17 09:40:11 -0700 2017", "date_updated": "Tue Oct 17 09:40:11 -0700 2017", "read_at": ""}
  expect: *log
Amazon reviews:
  file: |
    {"reviewerID": "A1", "asin": "B8", "overall": 5.0, "reviewTime": "02 1, 2014"}
    {"reviewerID": "A1", "asin": "B7", "overall": 4.0, "reviewTime": "01 2, 2014"}
    {"reviewerID": "A2", "asin": "B9", "overall": 5.0, "reviewTime": "03 4, 2014"}
    {"reviewerID": "A2", "asin": "B7", "overall": 3.0, "reviewTime": "12 11, 2013"}
    {"reviewerID": "A3", "asin": "B8", "overall": 5.0, "reviewTime": "09 3, 2009"}
  expect: *log
Amazon reviews of 2023:
  file: |
    user_id,parent_asin,rating,timestamp
    A1,B8,5.0,1588687728923
    A1,B7,4.0,1588687728001
    A2,B9,5.0,1598687728923
    A2,B7,3.0,1578687728923
    A3,B8,5.0,1588687728923
  expect: *log
Amazon ratings of 2018:
  file: |
    B000000008,A1AAAAAAAAAA,5.0,1393545602
    B000000007,A1AAAAAAAAAA,4.0,1393545601
    000000009X,A2AAAAAAAAAA,5.0,1393545604
    B000000007,A2AAAAAAAAAA,3.0,1393545603
    B000000008,A3AAAAAAAAAA,5.0,1393545605
  expect: *log
Yoochoose:
  file: |
    1,2014-04-07T10:54:09.868Z,8,0
    1,2014-04-07T10:51:09.277Z,7,S
    2,2014-04-07T13:57:19.373Z,9,0
    2,2014-04-07T13:56:37.614Z,7,0
    3,2014-04-02T13:17:46.940Z,8,1
  expect: *log
MovieLens ratings.dat:
  file: |
    1::8::5::978300762
    1::7::3::978300761
    2::9::4::978300764
    2::7::4::978300763
    3::8::5::978300765
  expect: *log

# In the log of the item tables, y is more popular than z. It is a drama, and those are excluded, so
# z comes first, which is right for three of four users.
MovieLens movies.dat:
  log: &watched "user,item\n1,7\n1,8\n2,7\n2,9\n3,7\n3,9\n4,7\n4,9\n5,8\n6,8\n7,9\n"
  file: |
    7::X: The Start (1995)::Comedy
    8::Y (1996)::Drama|War
    9::Z (1997)::Comedy|Romance
  expect: &items {system.measures.recall@1: 0.75}
MovieLens u.item:
  log: *watched
  file: |
    7|X (1995)|01-Jan-1995||u|0|0|0|0|0|1|0|0|0|0|0|0|0|0|0|0|0|0|0
    8|Y (1996)|01-Jan-1996||u|0|0|0|0|0|0|0|0|1|0|0|0|0|0|0|0|0|1|0
    9|Z (1997)|01-Jan-1997||u|0|0|0|0|0|1|0|0|0|0|0|0|0|0|1|0|0|0|0
  expect: *items

# Questions are asked of kites.txt and ferry.txt, unless they bring passages. Each asks where kites
# nest, which finds the kites first. Each also names the ferry as relevant, so recall@1 is 1/2.
SQuAD:
  file: |
    {"data": [{"title": "Birds", "paragraphs": [
      {"context": "Red kites nest in oak trees.", "qas": [
        {"id": "1", "question": "Where do kites nest?", "answers": [{"text": "oak", "answer_start": 18}]}]},
      {"context": "The ferry leaves at noon.", "qas": [
        {"id": "2", "question": "Do red kites nest?", "answers": [{"text": "noon", "answer_start": 20}]}]}]}]}
  job: &own [case.corpus=null]
  expect: &half {system.measures.recall@1: 0.5}
HotpotQA:
  file: |
    [{"_id": "1", "question": "Where do kites nest?", "answer": "oak",
      "supporting_facts": [["Kite", 0], ["Ferry", 0]],
      "context": [["Kite", ["Red kites nest in oak trees."]], ["Ferry", ["The ferry leaves at noon."]]]}]
  job: *own
  expect: *half
MuSiQue:
  file: |
    {"id": "1", "question": "Where do kites nest?", "answer": "oak", "paragraphs": [
      {"title": "Kite", "paragraph_text": "Red kites nest in oak trees.", "is_supporting": true},
      {"title": "Ferry", "paragraph_text": "The ferry leaves at noon.", "is_supporting": true}]}
  job: *own
  expect: *half
MTRAG:
  file: |
    {"task_id": "a<::>1", "input": [{"speaker": "user", "text": "Where do kites nest?"}], "targets": [{"speaker": "agent", "text": "In oaks"}], "contexts": [{"document_id": "kites.txt", "text": "Red kites nest in oak trees."}], "answerability": ["ANSWERABLE"]}
    {"task_id": "b<::>2", "input": [{"speaker": "user", "text": "Is there a ferry?"}, {"speaker": "agent", "text": "Yes."}, {"speaker": "user", "text": "When?"}], "targets": [{"speaker": "agent", "text": "At noon"}], "contexts": [{"document_id": "ferry.txt", "text": "The ferry leaves at noon."}], "answerability": ["ANSWERABLE"]}
  expect: {system.measures.recall@1: 1, case.queries: 2}
FinanceBench:
  file: |
    {"financebench_id": "1", "doc_name": "kites", "question_type": "plain", "question": "Where do kites nest?", "answer": "oak", "evidence": [{"evidence_text": "Red kites nest in oak trees.", "doc_name": "kites", "evidence_page_num": 0}]}
    {"financebench_id": "2", "doc_name": "ferry", "question_type": "plain", "question": "Do red kites nest?", "answer": "noon", "evidence": [{"evidence_text": "The ferry leaves at noon.", "doc_name": "ferry", "evidence_page_num": 0}]}
  job: ["measures=[recall@1,quote_recall@1]"]
  expect: {system.measures.recall@1: 0.5, system.measures.quote_recall@1: 0.5}
LlamaIndex query pairs:
  file: |
    {"queries": {"1": "Where do kites nest?"}, "relevant_docs": {"1": ["n1", "n2"]},
     "corpus": {"n1": "Red kites nest in oak trees.", "n2": "The ferry leaves at noon."}}
  job: *own
  expect: *half
LlamaIndex RAG data set:
  file: |
    query,reference_contexts,reference_answer
    Where do kites nest?,"['Red kites nest in oak trees.', 'The ferry leaves at noon.']",oak
  expect: *half
Wrapped records:
  file: '{"examples": [{"question": "Where do kites nest?", "relevant": ["kites", "ferry"]}]}'
  expect: *half
Ragas annotated samples:
  file: '[{"eval_sample": {"user_input": "Where do kites nest?", "reference_context_ids": ["kites", "ferry"]}}]'
  expect: *half
Ragas:
  file: |
    {"user_input": "Where do kites nest?", "reference_contexts": ["<1-hop>\n\nRed kites nest in oak trees.", "<2-hop>\n\nThe ferry leaves at noon."]}
  expect: *half
DeepEval:
  file: |
    input,actual_output,expected_output,context
    Where do kites nest?,,oak,"Red kites nest in oak trees.|deepeval_source=ferry.txt,deepeval_context=The ferry leaves at noon."
  expect: *half

# These data sets have answers alone. answers.json answers "oak" to both questions.
Langfuse data set:
  file: |
    {"id": "1", "datasetId": "d", "input": {"question": "Where do kites nest?"}, "expectedOutput": {"answer": "oak"}}
    {"id": "2", "datasetId": "d", "input": "When is the ferry?", "expectedOutput": "noon"}
  job: &answered [strategy=file, strategy.path=answers.json, "measures=[exact_match]"]
  expect: &matched {system.measures.exact_match: 0.5}
LangSmith or Phoenix data set:
  file: |
    {"id": "1", "inputs": {"question": "Where do kites nest?"}, "outputs": {"answer": "oak"}}
    {"id": "2", "inputs": {"question": "When is the ferry?"}, "outputs": {"answer": "noon"}}
  job: *answered
  expect: *matched

# Of two traces, one has an answer. They retrieved four words and two.
DeepEval test run:
  kind: traces
  file: |
    {"testRunData": {"testCases": [
      {"input": "Where?", "actualOutput": "In oaks", "retrievalContext": ["deepeval_source=kites of old.md,deepeval_context=Kites nest in oaks"]},
      {"input": "When?", "actualOutput": "", "retrievalContext": ["At noon"]}], "testPassed": 1}}
  expect: &traces {system.measures.answer_rate: 0.5, system.measures.context_words: 3, case.queries: 2}
Langfuse API page:
  kind: traces
  file: |
    {"data": [
      {"id": "1", "input": {"args": ["Where?"], "kwargs": {}}, "output": {"answer": "In oaks", "contexts": ["Kites nest in oaks"]}},
      {"id": "2", "input": {"args": [], "kwargs": {"question": "When?"}}, "output": {"answer": null, "contexts": ["At noon"]}}],
     "meta": {"page": 1}}
  expect: *traces
Langfuse observations:
  file: |
    {"id": "a", "traceId": "1", "parentObservationId": null, "type": "SPAN", "input": "Where?", "output": "In oaks"}
    {"id": "b", "traceId": "1", "parentObservationId": "a", "type": "RETRIEVER", "input": "Where?", "output": "[\"Kites nest in oaks\"]"}
    {"id": "d", "traceId": "2", "parentObservationId": "c", "type": "RETRIEVER", "input": "When?", "output": "[\"At noon\"]"}
    {"id": "c", "traceId": "2", "parentObservationId": null, "type": "SPAN", "input": "When?", "output": null}
  expect: *traces
Langfuse traces:
  file: |
    id,name,release,tags,input,output,latency
    1,rag,,[],"[{""role"":""system"",""content"":""Be brief""},{""role"":""user"",""content"":""Where?""}]","{""answer"":""In oaks"",""context"":[""Kites nest in oaks""]}",90
    2,rag,,[],"{""query"":""When?""}","{""answer"":"""",""context"":[""At noon""]}",90
  expect: *traces
Langfuse input and output:
  file: |
    {"input": "{\"question\": \"Where?\"}", "output": "{\"answer\": \"In oaks\"}", "contexts": ["Kites nest in oaks"]}
    {"input": "{\"question\": \"When?\"}", "output": "{\"answer\": \"\"}", "contexts": ["At noon"]}
  expect: *traces
LangSmith runs:
  file: |
    {"id": "1", "trace_id": "1", "parent_run_id": null, "run_type": "chain", "inputs": {"messages": [{"type": "human", "content": "Where?"}]}, "outputs": {"messages": [{"type": "human", "content": "Where?"}, {"type": "ai", "content": "In oaks"}]}}
    {"id": "a", "trace_id": "1", "parent_run_id": "1", "run_type": "retriever", "inputs": {"query": "Where?"}, "outputs": {"documents": [{"page_content": "Kites nest in oaks", "metadata": {}}]}}
    {"id": "b", "trace_id": "1", "parent_run_id": "1", "run_type": "llm", "inputs": {"prompt": "Say where"}, "outputs": {"output": "In oaks"}}
    {"id": "2", "trace_id": "2", "parent_run_id": null, "run_type": "chain", "inputs": {"input": "When?"}, "outputs": null}
    {"id": "c", "trace_id": "2", "parent_run_id": "2", "run_type": "retriever", "inputs": {"query": "When?"}, "outputs": {"output": [{"page_content": "At noon"}]}}
  expect: *traces
OpenTelemetry OTLP:
  file: |
    {"resourceSpans": [{"scopeSpans": [{"spans": [{"traceId": "1", "spanId": "a", "parentSpanId": "", "attributes": [{"key": "input.value", "value": {"stringValue": "Where?"}}, {"key": "output.value", "value": {"stringValue": "In oaks"}}]}, {"traceId": "1", "spanId": "b", "parentSpanId": "a", "attributes": [{"key": "retrieval.documents.0.document.content", "value": {"stringValue": "Kites nest in oaks"}}]}]}]}]}
    {"resourceSpans": [{"scopeSpans": [{"spans": [{"traceId": "2", "spanId": "c", "parentSpanId": "", "attributes": [{"key": "input.value", "value": {"stringValue": "When?"}}, {"key": "retrieval.documents.0.document.content", "value": {"stringValue": "At noon"}}]}]}]}]}
  expect: *traces
OpenTelemetry console:
  file: |
    {"kind": "SpanKind.INTERNAL", "context": {"trace_id": "0x1", "span_id": "0xa"}, "parent_id": null, "attributes": {"input.value": "Where?", "output.value": "In oaks", "retrieval.documents.0.document.content": "Kites nest in oaks"}}
    {"kind": "SpanKind.INTERNAL", "context": {"trace_id": "0x2", "span_id": "0xb"}, "parent_id": null, "attributes": {"input.value": "When?", "retrieval.documents.0.document.content": "At noon"}}
  expect: *traces
Chat requests and responses:
  file: |
    {"request": {"messages": [{"role": "user", "content": "Where?"}]}, "response": {"choices": [{"message": {"content": "In oaks"}}]}, "contexts": ["Kites nest in oaks"]}
    {"request": {"messages": [{"role": "user", "content": [{"type": "text", "text": "When?"}]}]}, "response": {"choices": [{"message": {"content": null}}]}, "contexts": ["At noon"]}
  expect: *traces
Phoenix API:
  file: |
    {"span_kind": "CHAIN", "context": {"trace_id": "1", "span_id": "a"}, "parent_id": null, "attributes": {"input.value": "Where?", "output.value": "In oaks"}}
    {"span_kind": "LLM", "context": {"trace_id": "1", "span_id": "b"}, "parent_id": "a", "attributes": {"input.value": "Say where", "output.value": "In oaks"}}
    {"span_kind": "RETRIEVER", "context": {"trace_id": "1", "span_id": "d"}, "parent_id": "a", "attributes": {"retrieval.documents.0.document.id": "k", "retrieval.documents.0.document.content": "Kites nest in oaks"}}
    {"span_kind": "CHAIN", "context": {"trace_id": "2", "span_id": "c"}, "parent_id": null, "attributes": {"input": {"value": "When?"}}}
    {"span_kind": "RETRIEVER", "context": {"trace_id": "2", "span_id": "e"}, "parent_id": "c", "attributes": {"retrieval": {"documents": [{"document": {"content": "At noon"}}]}}}
  expect: *traces
Phoenix spans:
  file: |
    name,span_kind,parent_id,context.span_id,context.trace_id,attributes.input.value,attributes.output.value,attributes.retrieval.documents
    query,CHAIN,,a,1,Where?,In oaks,
    find,RETRIEVER,a,b,1,Where?,,"[{'document.id': 'k', 'document.content': 'Kites nest in oaks', 'document.score': 0.8}]"
    query,CHAIN,,c,2,When?,,
    find,RETRIEVER,c,d,2,When?,,"[{'document': {'id': 'f', 'content': 'At noon'}}]"
  expect: *traces
Quepid detailed CSV:
  file: |
    Team Name,Case Name,Case ID,Query Text,Doc ID,Doc Position,Title,Rating
    Shop,Sofas,8,1,a,2,A red sofa,2
    Shop,Sofas,8,1,b,1,A lamp,0
    Shop,Sofas,8,2,c,1,An oak desk,1
  expect: {system.measures.mrr: 0.75, system.measures.cg@2: 1.5}
