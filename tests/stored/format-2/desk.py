"""The tools of the sample run."""


class Desk:
    def __init__(self):
        self.tickets = {n: {"id": n, "status": "open", "owner": f"Owner {n}"} for n in (1, 2, 3)}

    def get_ticket(self, id: int) -> dict:
        """Shows a ticket."""
        return self.tickets[id]

    def close_ticket(self, id: int) -> str:
        """Closes a ticket."""
        self.tickets[id]["status"] = "closed"
        return "ok"

    def reopen_ticket(self, id: int) -> str:
        """Reopens a ticket."""
        self.tickets[id]["status"] = "open"
        return "ok"

    def delete_ticket(self, id: int) -> str:
        """Deletes a ticket."""
        del self.tickets[id]
        return "ok"
