"""The benchmark's jobs for DuckDB, on local files.

A request is a line of JSON, ["job", input, output], and its answer is {"result": null}.
"""

import json
import sys

import duckdb

LINES = (
    "read_csv($input, columns = {'line': 'VARCHAR'}, header = false,"
    " quote = '', escape = '', auto_detect = false)"
)
QUERIES = {
    "wordcount": "SELECT word, count(*) FROM"
    f" (SELECT unnest(string_split(line, ' ')) AS word FROM {LINES}) GROUP BY word",
    "sort": f"SELECT line FROM {LINES} ORDER BY line",
}


def main() -> None:
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("SET enable_progress_bar = false")
    for request in sys.stdin:
        job, source, target = json.loads(request)
        result = database.sql(QUERIES[job], params={"input": source})
        result.write_csv(target, sep="\t", header=False)
        print(json.dumps({"result": None}), flush=True)


if __name__ == "__main__":
    main()
