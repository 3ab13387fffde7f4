import csv
import json


def verdicts(approves=lambda text: "Oban" in text):
    """A chat model that fills in any schema of the judge, by whether it approves of the text."""

    def filled(schema, text):
        if schema["type"] == "object":
            return {
                name: filled(inner, text.get(name, "") if isinstance(text, dict) else text)
                for name, inner in schema["properties"].items()
            }
        if schema["type"] == "string":
            return f"<b>Read</b> {len(text)} characters."
        return schema["enum"][-approves(text)] if "enum" in schema else approves(text)

    def chat(body):
        schema = body["response_format"]["json_schema"]["schema"]
        if "citations" in schema["properties"]:
            return {"answer": "It sails to Oban.", "citations": ["ferry"], "abstained": False}
        if "enough" in schema["properties"]:
            return {"enough": True, "query": ""}
        material = json.loads(body["messages"][1]["content"])
        return filled(schema, material.get("passage") or material["answer"])

    return chat


def read_sheet(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def save_sheet(path, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
