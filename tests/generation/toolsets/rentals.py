"""A tool-hire desk. People name members and items, while the tools take ids."""

import json
import random
import sqlite3

FIRST = ["Amara", "Bruno", "Chen", "Dalia", "Emil", "Farah", "Goran", "Hana", "Ivo", "Jun"]
LAST = ["Okafor", "Lindqvist", "Moreau", "Tanaka"]
TOWNS = ["Lisbon", "Osaka", "Nairobi", "Quito", "Tallinn", "Perth", "Leeds", "Graz", "L'Aquila"]
ITEMS = ["Drill", "Ladder", "Sander", "Jigsaw", "Trailer", "Mixer", "Mower", "Chainsaw"]
_rng = random.Random(3)
MEMBERS = [
    {"member_id": 501 + n, "name": name, "town": _rng.choice(TOWNS), "phone": f"555-0{130 + 7 * n}"}
    for n, name in enumerate(f"{first} {last}" for first in FIRST for last in LAST)
]
LOANS = [
    {
        "loan_id": 7001 + n,
        "member_id": MEMBERS[n % 40]["member_id"],
        "item": _rng.choice(ITEMS),
        "status": _rng.choice(["booked", "collected"]),
        "start": f"2024-{_rng.randint(1, 12):02}-{_rng.randint(1, 28):02}",
        "fee": _rng.randint(11, 95),
    }
    for n in range(150)
]
MEMBERS.append({"member_id": 541, "name": "Jun Tanaka", "town": "Perth", "phone": "555-0999"})  # a namesake


class Desk:
    def __init__(self):
        self.loans = {loan["loan_id"]: dict(loan) for loan in LOANS}
        self.members = [dict(member) for member in MEMBERS]

    def search_members(self, query: str):
        return [member for member in self.members if query.lower() in member["name"].lower()]

    def list_loans(self, member_id: int):
        return [loan for loan in self.loans.values() if loan["member_id"] == member_id]

    def get_loan(self, loan_id: int):
        return self.loans[loan_id]

    def cancel_loan(self, loan_id: int):
        self.loans[loan_id]["status"] = "cancelled"
        return "ok"

    def refund_loan(self, loan_id: int):
        self.loans[loan_id]["status"] = "refunded"
        return "ok"

    def set_town(self, member_id: int, town: str):
        next(member for member in self.members if member["member_id"] == member_id)["town"] = town
        return "ok"


class Database:
    def __init__(self):
        self._connection = sqlite3.connect(":memory:", check_same_thread=False)
        for name, rows in {"members": MEMBERS, "loans": LOANS}.items():
            self._connection.execute(f"CREATE TABLE {name} ({', '.join(rows[0])})")
            marks = ", ".join("?" * len(rows[0]))
            self._connection.executemany(f"INSERT INTO {name} VALUES ({marks})", [[*row.values()] for row in rows])

    def run_query(self, sql: str):
        """Run a SQL statement."""
        cursor = self._connection.execute(sql)
        names = [column[0] for column in cursor.description or ()]
        return json.dumps([dict(zip(names, row, strict=True)) for row in cursor])
