"""What the benchmarked flows do, by hand. Every peer uses it."""

import os


def problems(body):
    found = []
    if not body.get("count", 0) > 0:
        found.append("count must be positive")
    if "price" not in body:
        found.append("price is needed")
    return found


def rejection(messages):
    return 422, {"error": "validation_failed", "messages": messages}


def quote(sku, body):
    if messages := problems(body):
        return rejection(messages)
    total = body["price"] * body["count"]
    return 200, {"sku": sku, "total": total, "tier": "gold" if total > 100 else "plain"}


def order(body, send):
    if not body.get("amount", 0) > 0:
        return rejection(["amount must be above zero"])
    order_id = os.urandom(16).hex()
    for queue in ("billing", "shipping"):
        send(queue, {"id": order_id, "order": body})
    return 202, {"id": order_id, "status": "accepted"}


def summary(product):
    return {"name": product["name"], "price": product["price"], "available": product["stock"] > 0}


def work(body):
    if messages := problems(body):
        return rejection(messages)[1]
    return {"total": body["price"] * body["count"]}
