"""Streams a CSV file from S3, and writes its reshaped rows in batches to PostgreSQL or to S3."""

import csv
import io
import itertools
import json
import os

import boto3

s3 = boto3.client("s3")
INSERT = "INSERT INTO orders (id, sku, customer, quantity, total, day) VALUES (%s, %s, %s, %s, %s, %s)"


def rows_of(event):
    key = json.loads(event["Records"][0]["body"])["detail"]["object"]["key"]
    body = s3.get_object(Bucket="files", Key=key)["Body"]
    for row in csv.DictReader(io.TextIOWrapper(body, "utf-8", newline="")):
        quantity = int(row["quantity"])
        yield {
            "id": int(row["id"]),
            "sku": row["sku"].upper(),
            "customer": f"{row['first']} {row['last']}",
            "quantity": quantity,
            "total": float(row["price"]) * quantity,
            "day": row["day"],
        }


def postgres(event, context):
    import psycopg

    with psycopg.connect(os.environ["DSN"]) as connection, connection.cursor() as cursor:
        for batch in itertools.batched(rows_of(event), 1000):
            cursor.executemany(INSERT, [tuple(row.values()) for row in batch])
            connection.commit()


def to_s3(event, context):
    for number, batch in enumerate(itertools.batched(rows_of(event), 10_000)):
        text = "".join([json.dumps(row) + "\n" for row in batch])
        s3.put_object(Bucket="files", Key=f"data/out/{number}.jsonl", Body=text.encode())
