"""One help desk, written in the ways that people keep state. Each has the same tools."""

DICTS = """
import datetime, time, uuid

class Desk:
    def __init__(self):
        self.tickets = {
            n: {"id": n, "title": f"Fault {n}", "status": "open", "tags": [], "updated_at": None} for n in (1, 2, 3)
        }
        self.orgs = {1: "Acme", 2: "Bolt"}
        self.n, self._seen, self.audit_log, self.next_id = 0, {}, [], 4

    def ticket(self, id: int):
        self.n += 1
        self._seen[id] = time.time()
        return self.tickets[id]

    def update(self, id: int, status: str):
        self.n += 1
        self.audit_log.append(f"{id} is {status}")
        self.tickets[id] |= {"status": status, "updated_at": datetime.datetime.now().isoformat()}
        return "ok"

    def close_ticket(self, id: int):
        return self.update(id, "closed")

    def create(self, title: str):
        due = datetime.datetime.now() + datetime.timedelta(days=7)
        made_up = {"token": uuid.uuid4().hex, "due": due}
        self.tickets[self.next_id] = {"id": self.next_id, "title": title, "status": "open", **made_up}
        self.next_id += 1
        return self.next_id - 1

    def delete_ticket(self, id: int):
        del self.tickets[id]

    def delete_org(self, id: int):
        return "Deleted." if self.orgs.pop(id, None) else "Organisation not found."
"""

OBJECTS = """
import dataclasses, enum, time, uuid

class Status(enum.Enum):
    OPEN = "open"
    CLOSED = "closed"

@dataclasses.dataclass
class Ticket:
    id: object
    title: str
    status: object
    desk: object
    made: float = dataclasses.field(default_factory=time.time)

class Store:
    __slots__ = ("tickets", "orgs")

class Desk:
    def __init__(self):
        self._store = Store()
        self._store.tickets = [Ticket(n, f"Fault {n}", Status.OPEN, self) for n in (1, 2, 3)]
        self._store.orgs = {1, 2}

    def ticket(self, id: int):
        return {"id": id, "status": self._find(id).status}

    def update(self, id: int, status: str):
        self._find(id).status = Status(status) if status.islower() else status

    def close_ticket(self, id: int):
        self.update(id, "closed")

    def create(self, title: str):
        self._store.tickets.append(Ticket(max(t.id for t in self._store.tickets) + 1, title, Status.OPEN, self))

    def delete_ticket(self, id: int):
        self._store.tickets.remove(self._find(id))

    def delete_org(self, id: int):
        self._store.orgs.remove(id)

    def _find(self, id):
        return [t for t in self._store.tickets if t.id == id][0]
"""

SQL = '''
SCHEMA = """
DROP TABLE IF EXISTS tickets; DROP TABLE IF EXISTS orgs;
CREATE TABLE tickets (
    id INTEGER PRIMARY KEY AUTOINCREMENT, title, status DEFAULT 'open', opened DEFAULT CURRENT_TIMESTAMP);
INSERT INTO tickets (title) VALUES ('Fault 1'), ('Fault 2'), ('Fault 3');
CREATE TABLE orgs (id, name); INSERT INTO orgs VALUES (1, 'Acme'), (2, 'Bolt');
"""
import pathlib, sqlite3
FILE = pathlib.Path(__file__).with_name("desk.db")
%s

def restore():
    _connect().executescript(SCHEMA)

def _run(query, *values):
    with _connect() as db:
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(query, values)]

def ticket(id: int):
    """Get a ticket."""
    return _run("SELECT id, title, status FROM tickets WHERE id = ?", id)[0]

def list_tickets():
    return _run("SELECT * FROM tickets")

def update(id: int, status: str):
    _run("UPDATE tickets SET status = ? WHERE id = ?", status, id)

def close_ticket(id: int):
    update(id, "closed")

def create(title: str):
    _run("INSERT INTO tickets (title) VALUES (?)", title)

def delete_ticket(id: int):
    _run("DELETE FROM tickets WHERE id = ?", id)

def delete_org(id: int):
    return "Deleted." if _run("DELETE FROM orgs WHERE id = ? RETURNING id", id) else "No such organisation."
'''
CONNECTION = SQL % "DB = sqlite3.connect(FILE)\nDB.execute('PRAGMA journal_mode=WAL')\n_connect = lambda: DB"
FILE = SQL % "_connect = lambda: sqlite3.connect(FILE)"  # nothing but its reading tools shows this state
SNAPSHOT = FILE + '\ndef dump():\n    return {name: _run(f"SELECT * FROM {name}") for name in ("tickets", "orgs")}\n'

FRAMES = """
import pandas as pd

def restore():
    global TICKETS, ORGS
    TICKETS = pd.DataFrame({"ticket_id": [1, 2, 3], "title": ["A", "B", "C"], "status": "open", "cost": float("nan")})
    ORGS = pd.DataFrame({"name": ["Acme", "Bolt"]}, index=pd.Index([1, 2], name="id"))

restore()

def ticket(id: int):
    return TICKETS[TICKETS.ticket_id == id].iloc[0].dropna()

def update(id: int, status: str):
    TICKETS.loc[TICKETS.ticket_id == id, "status"] = status

def close_ticket(id: int):
    update(id, "closed")

def create(title: str):
    global TICKETS
    row = {"ticket_id": TICKETS.ticket_id.max() + 1, "title": title, "status": "open"}
    TICKETS = pd.concat([TICKETS, pd.DataFrame([row])])

def delete_ticket(id: int):
    global TICKETS
    TICKETS = TICKETS[TICKETS.ticket_id != id]

def delete_org(id: int):
    global ORGS
    ORGS = ORGS.drop(index=id)
"""

CLASS, MODULE = {"python": "desk.py:Desk"}, {"python": "desk.py", "reset": "restore"}
DESKS = {
    "dicts": (CLASS, DICTS, "state"),
    "objects": (CLASS, OBJECTS, "state"),
    "a connection": (MODULE, CONNECTION, "state"),
    "frames": (MODULE, FRAMES, "state"),
    "a snapshot": (MODULE | {"snapshot": "desk.py:dump"}, SNAPSHOT, "snapshot"),
    "reading tools": (MODULE, FILE, "reads"),
}
