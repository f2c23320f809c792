"""Writes the data for the server that its argument names into the working directory."""

import json
import sqlite3
import sys
from pathlib import Path

ORDERS = [{"id": i, "customer": i % 100 + 1, "note": f"order {i}"} for i in range(1, 2001)]


def write(name: str, text: str) -> None:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")


def datasette() -> None:
    with sqlite3.connect("shop.db") as db:
        db.execute("create table orders(id integer primary key, customer integer, note text)")
        db.executemany("insert into orders values(:id, :customer, :note)", ORDERS)


def jupyter() -> None:
    for i in range(1, 101):
        write(f"notes/{i}.txt", f"This is note {i}.\n" * 40)


def json_server() -> None:
    write("db.json", json.dumps({"orders": ORDERS}))


def tsc() -> None:
    options = {"strict": True, "outDir": "out", "target": "es2020", "lib": ["es2020"], "types": []}
    write("tsconfig.json", json.dumps({"compilerOptions": options, "include": ["src"]}))
    write("src/step0.ts", "export const step0 = (x: number): number => x;\n")
    for i in range(1, 50):
        write(
            f"src/step{i}.ts",
            f'import {{ step{i - 1} }} from "./step{i - 1}";\n'
            f"export const step{i} = (x: number): number => step{i - 1}(x) + {i};\n",
        )


def verdaccio() -> None:
    settings = {
        "storage": "./storage",
        "uplinks": {},
        "packages": {"**": {"access": "$all"}},
        "web": {"enable": False},
        "log": {"type": "stdout", "level": "error"},
    }
    write("verdaccio.yaml", json.dumps(settings))
    for name in (f"part-{i}" for i in range(1, 101)):
        versions = {
            version: {
                "name": name,
                "version": version,
                "dist": {"tarball": f"http://127.0.0.1/{name}/-/{name}-{version}.tgz"},
            }
            for version in (f"1.{minor}.0" for minor in range(10))
        }
        manifest = {"name": name, "versions": versions, "dist-tags": {"latest": "1.9.0"}}
        write(f"storage/{name}/package.json", json.dumps(manifest))


{step.__name__: step for step in (datasette, jupyter, json_server, tsc, verdaccio)}[sys.argv[1]]()
