import pytest

from agentbench.generation.names import tool_words
from agentbench.records import Tool


@pytest.mark.parametrize(
    ("name", "description", "expected"),
    [
        ("update_ticket_api_v1_tickets__ticket_id__patch", "Update Ticket", "update ticket"),  # FastAPI
        ("list_api_v1_tickets_get", "List", "list tickets"),
        ("TicketController_findOne", "Gets a single ticket", "get ticket"),  # NestJS
        ("getTicketUsingGET_1", "GET /v2/tickets/{id}", "get ticket"),  # Springfox
        ("api_v1_tickets_destroy", "DELETE /api/v1/tickets/{id}/", "delete ticket"),  # Django REST framework
        ("op_3fa85f64", "POST /tickets/{id}/close", "close ticket"),
        ("listPets", "Returns everything that the shop has on offer", "list pets"),
    ],
)
def test_an_operation_is_named_by_what_a_person_wrote(name, description, expected):
    assert " ".join(tool_words(Tool(name=name, description=description), is_operation=True)) == expected
