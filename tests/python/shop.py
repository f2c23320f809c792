"""A Flask application that keeps a receipt of each request."""

import flask

app = flask.Flask(__name__)
audit = []


class Receipt:
    def __init__(self, number):
        self.number = number


@app.get("/checkout")
def checkout():
    receipts = [Receipt(number) for number in range(200)]  # checkout
    audit.extend(receipts[:50])
    return {"receipts": len(receipts)}
