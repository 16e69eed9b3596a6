import pytest

from agentbench.identifiers import name_words
from agentbench.records import Tool
from agentbench.tools.effects import call_effect, effect, guess, http_effect, may_write
from agentbench.tools.openapi.operations import read_operations

WRITERS = """
    delete_list add_to_list check_out check_in drop_view get_or_create_user mark_as_read find_and_replace refund book
    email_send_email email.reply_email close_ticket_api_v1_tickets__id__close_post cancelOrder set_status update_history
    book_reservation transfer_to_human_agents exchange_delivered_order_items toggle_roaming resolve_ticket open_ticket
    git_commit git_add git_reset git_create_branch git_checkout write_file edit_file create_directory move_file
    create_entities add_observations delete_relations write_query create_table append_insight create_or_update_file
    push_files fork_repository merge_pull_request add_issue_comment issue_write slack_post_message slack_reply_to_thread
    slack_add_reaction files.upload
"""
READERS = """
    multiply add_numbers convert_currency resolve_hostname check_in_stock github_list_issues get_refund list_commits
    get_delete_policy store_get_item users_list analytics.total_visits_count nature_reserve.find_nearby can_send_mms
    check_payment_request think read_text_file list_directory search_files get_file_info read_graph search_nodes
    read_query describe_table get_current_time convert_time git_status git_diff_staged git_log git_show issue_read
    get_pull_request_comments slack_get_channel_history brave_web_search post_orders_search get_posts_posts_get
"""
IN_DOUBT = """
    add add_days start_date open_tickets stock book_details exchange_rate audit_log release_notes run_query execute_sql
    bash return_delivered_order_items refuel_data shuffle_list convert_lead track_event filter_spam $ 注文
"""


@pytest.mark.parametrize(
    ("names", "expected"), [(WRITERS, "writes"), (READERS, "probably reads"), (IN_DOUBT, "unknown")], ids=range(3)
)
def test_the_first_verb_of_a_name_decides(names, expected):
    assert {name: guess(name) for name in names.split() if guess(name) != expected} == {}


@pytest.mark.parametrize(
    ("name", "description", "expected"),
    [
        ("add", "Add two numbers.", "probably reads"),
        ("stock", "How many units of a product are left.", "probably reads"),
        ("git_branch", "List Git branches", "probably reads"),
        ("get_order", "Get an order. Call cancel_order to cancel it.", "probably reads"),
        ("get_entropy", "Calculate the entropy of an irreversible process", "probably reads"),
        ("get_fees", "Lists deposit and transfer fees", "probably reads"),
        ("open_nodes", "Open specific nodes in the knowledge graph by their names", "unknown"),
        ("news", "Updates since a date", "unknown"),
        ("book_cover", "The cover of a book.", "unknown"),
        ("discounted", "Apply a discount to a price.", "unknown"),
        ("refund", "Returns the money to the customer.", "unknown"),
        ("run_query", "Returns the rows.", "unknown"),
        ("return_delivered_order_items", "Return some items of a delivered order.", "unknown"),
        ("hotel_booking", "Books a hotel room.", "writes"),
        ("tidy", "Use this tool to permanently delete old rows.", "writes"),
        ("find_order", "Finds an order and cancels it.", "writes"),
        ("get_rid_of", "Takes an id. This cannot be undone.", "writes"),
        ("delete_user", "Returns the user.", "writes"),
    ],
)
def test_a_description_settles_or_corrects_the_name(name, description, expected):
    assert guess(name, description) == expected


def test_a_write_that_is_known_beats_a_mark_and_a_mark_beats_a_guess():
    tools = [
        Tool(name="get_ticket", read_only=True, writes=True),
        Tool(name="delete_list", read_only=True),
        Tool(name="get_ticket"),
        Tool(name="stock"),
    ]
    assert [effect(tool) for tool in tools] == ["writes", "reads", "probably reads", "unknown"]
    assert [may_write(tool) for tool in tools] == [True, False, False, True]


@pytest.mark.parametrize(
    ("name", "statement", "expected"),
    [
        ("run_query", "SELECT * FROM log WHERE note = '; delete from orders'", "probably reads"),
        ("run_query", "-- newest first\n(select 1)", "probably reads"),
        ("run_query", "PRAGMA user_version = 2", "unknown"),
        ("query", "update orders o set paid = 1", "writes"),
        ("query", "SELECT 1; DROP TABLE orders", "writes"),
        ("query", "WITH old AS (SELECT 1) DELETE FROM orders", "writes"),
        ("query", "CREATE UNIQUE INDEX by_id ON orders (id)", "writes"),
        ("save_query", "SELECT 1", "writes"),
        ("search", "how to delete from a table", "probably reads"),
    ],
)
def test_a_call_with_sql_reads_or_writes_by_its_statement(name, statement, expected):
    assert call_effect(Tool(name=name), {"query": statement}) == expected


@pytest.mark.parametrize(
    ("method", "path", "operation_id", "description", "expected"),
    [
        ("get", "/orders/{id}/cancel", "", "", "writes"),
        ("get", "/orders/cancel/{id}", "getOrder2", "Get the result", "writes"),
        ("get", "/orders/{id}/cancel.json", "", "", "writes"),
        ("get", "/orders/{id}/x", "", "Cannot be undone", "writes"),
        ("get", "/orders/{id}/x", "cancelOrder", "", "writes"),
        ("get", "/orders/{id}/refund", "", "Refunds the order", "writes"),
        ("get", "/orders/{id}/refund", "", "", "writes"),
        ("get", "/orders/{id}/refund", "", "Get the refund", "reads"),
        ("get", "/orders/{id}/refund", "getRefund", "", "reads"),
        ("get", "/teams/{id}/schedule", "", "Team schedule", "reads"),
        ("get", "/commits/{sha}", "commit_commits__sha__get", "Commit", "reads"),
        *[("get", path, "", "", "reads") for path in ("/", "/posts", "/store/inventory", "/commits", "/book/{id}")],
        ("head", "/orders/{id}/cancel", "", "", "reads"),
        ("post", "/orders/search", "", "", "probably reads"),
        ("post", "/orders", "", "Search for orders", "probably reads"),
        ("post", "/saved/search", "createSearch", "", "writes"),
        ("post", "/orders/{id}/cancel", "", "Returns the order", "writes"),
        ("post", "/orders", "", "", "writes"),
        *[(method, "/search", "getAll", "", "writes") for method in ("put", "patch", "delete")],
    ],
)
def test_an_http_method_decides_unless_the_words_say_otherwise(method, path, operation_id, description, expected):
    assert http_effect(method, path, operation_id, description) == expected


def test_an_openapi_operation_is_marked_by_its_effect():
    paths = {
        "/orders": {"get": {}, "post": {}},
        "/orders/{id}/cancel": {"get": {"description": "Cannot be undone"}},
        "/orders/search": {"post": {}},
    }
    tools = [operation.tool for operation in read_operations({"paths": paths}, "api", ())]
    assert [(tool.read_only, tool.writes) for tool in tools] == [(True, False), *[(False, True)] * 2, (False, False)]
    assert effect(tools[-1]) == "probably reads"


def test_a_name_is_split_alike_in_any_spelling():
    assert {name_words(name) for name in ("orderId", "order_id", "Order ID", "order-id")} == {("order", "id")}
