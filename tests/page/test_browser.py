"""The cluster page in Firefox, on a real Berth. The tests share one cluster, and the last takes it apart."""

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from berth_cli.sandbox.objects import pod
from tests.page.busy import GPU, MARKUP, RACK
from tests.support.waiting import eventually

VIEWS = ("", "/nodes", "/namespaces", "/holders", "/line", "/history", "/health", "/search?q=l")
OBJECTS = ("/node/h100-13", "/gang/research/pretrain", "/request/default/evaluate", "/pod/speech/bigger")


def shows(browser, selector, *texts):
    __tracebackhide__ = True

    def check():
        found = browser.text(selector)
        assert all(text in found for text in texts), found
        return True

    eventually(check)


def follow(site, selector, address):
    site.browser.find(selector).click()
    eventually(lambda: site.address == address)


def test_it_is_behind_flowers_login_and_linked_from_flower_and_only_reads(site):
    for path in (*VIEWS, *OBJECTS):
        assert site.fetch(f"/cluster{path}", login="")[0] == 401
        assert site.fetch(f"/cluster{path}", login="operator:wrong")[0] == 401
        assert site.fetch(f"/cluster{path}")[0] == 200
        assert site.fetch(f"/cluster{path}", "POST")[0] == 405
    for path in ("/cluster/static/page.js", "/cluster/static/none", "/cluster/nowhere", "/cluster?bad=1"):
        assert site.fetch(path, login="")[0] == 401
    assert site.fetch("/cluster/static/page.js")[0] == 200
    assert site.fetch("/cluster/static/none")[0] == 404
    site.open("/workers")
    follow(site, 'nav a[href="/cluster"]', "/cluster")


def test_the_room_is_shown_by_resource_pool_namespace_and_node(site):
    page = site.open("/cluster")
    running, booked, kept, free, stranded, unavailable, total = page.texts("#overall [aria-current] .number")
    assert (running, booked, kept, free, unavailable, total) == ("153", "16", "–", "41", "6", "216")  # noqa: RUF001
    assert 16 <= float(stranded) < 41  # two whole nodes have no cpu left for their GPUs
    assert page.texts("#groups tbody th") == ["h100", "l40"]
    assert page.texts("#namespaces tbody th") == ["research", "vision", "serving", "default", "speech"]
    tiles = page.texts(".tile")
    assert {"h100-0 full", "h100-15 2 free", "h100-21 8 stranded", "h100-23 cordoned"} <= set(tiles)
    assert sum(tile.endswith(" 8 booked") for tile in tiles) == 2


def test_filters_apply_as_they_are_typed_and_their_address_gives_the_same_view(site):
    page = site.open("/cluster")
    Select(page.find("[name=by]")).select_by_visible_text(RACK)
    shows(page, "#picture h3", "rack-a", "rack-d")
    page.find("[name=selector]").send_keys("pool in (l40")
    shows(page, "[role=alert]", '"pool in (l40" is not a label selector')
    page.press(")")
    eventually(lambda: page.texts(".tile .name") == [f"l40-{number}" for number in range(6)])
    before = page.text()
    assert site.open(site.address).text() == before
    assert page.find("[name=selector]").get_attribute("value") == "pool in (l40)"


def test_the_line_is_in_order_with_alike_pods_as_one_row_and_the_command_agrees(site, ask):
    page = site.open("/cluster/line")
    first, *others = page.texts("#line tbody th")  # all but the first may be of one second
    assert first == "gang research/pretrain"
    assert sorted(others) == [
        f"gang speech/{MARKUP}",
        "pod speech/bigger",
        "pod vision/ablation-0 and 11 alike",
        "request default/evaluate",
        "vm default/postgres",
    ]
    shows(page, "#line", "0 of 4 fit", f"Insufficient {GPU}", "1 of 2 pods exist", "0 of 3 pods fit")
    rows = ask("pods", "-A", "-o", "json", "--redis-url", site.redis.url).data["items"]
    assert [f"{row['namespace']}/{row['name']}" for row in rows] == page.texts("#line tbody th a")


def test_an_object_shows_why_it_waits_and_leads_to_those_that_hold_the_room(site, ask):
    page = site.open("/cluster/line")
    follow(site, '#line a[href$="ablation-0"]', "/cluster/pod/vision/ablation-0")
    flags = "--redis-url", site.redis.url, "--kubeconfig", site.cluster.kubeconfig
    said = ask("why", "pod/ablation-0", "-n", "vision", "-o", "json", *flags).data
    assert page.texts("#state, #changes li") == [said["state"], *said["changes"]]
    assert said["changes"]
    follow(site, '#others a[href$="finetune"]', "/cluster/request/default/finetune")
    shows(page, "main", "Booked", f"booked 16 {GPU}", "What happened")
    page.find('#holders a[href*="/node/"]').click()
    shows(page, "main", "Who holds it", f"request default/finetune booked 8 {GPU}")
    assert "It has 8 pods" in site.open("/cluster/gang/research/llama").text("#state")
    assert "1 of 2 pods exist" in site.open("/cluster/pod/speech/odd-0").text("#state")
    assert "asks for" in site.open("/cluster/vm/default/postgres").text("#state")
    assert site.open("/cluster/pod/research/llama-3").text("#facts") == "Part of gang research/llama"


def test_the_keyboard_reaches_an_object_through_the_search(site):
    page = site.open("/cluster/holders")
    assert page.texts("#holders tbody th")[:2] == ["gang research/llama", "gang vision/detector"]
    page.press("/")
    page.press("ABLATION-7", Keys.ENTER)
    shows(page, "#waiting", "ablation-0")
    page.press(Keys.TAB)
    page.press(Keys.ENTER)  # "Skip to the content"
    while page.switch_to.active_element.text != "vision/ablation-0":
        assert page.switch_to.active_element.text != "Search the history"
        page.press(Keys.TAB)
    page.press(Keys.ENTER)
    shows(page, "h1", "pod vision/ablation-0")


def test_users_names_and_messages_stay_text_and_nothing_comes_from_elsewhere(site):
    page = site.open("/cluster/line")
    page.find("#line a[href*='img']").click()
    shows(page, "h1", MARKUP)
    assert page.title == f"speech/{MARKUP} · Berth"
    assert not page.texts("img")
    page.find("#search").send_keys(MARKUP, Keys.ENTER)
    shows(page, "main", f"Search: {MARKUP}", f'gang "{MARKUP}": 1 of 2 pods exist')
    assert page.find("#search").get_attribute("value") == MARKUP
    assert not page.texts("img")
    loaded = page.execute_script("return performance.getEntriesByType('resource').map(each => each.name)")
    assert {address.partition("/cluster")[0] for address in loaded} == {site.replica.flower_url}


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("/nowhere", 404, "There is no such page."),
        ("/node/gone", 404, "The cluster has no such node."),
        ("/pod", 404, "neither holds room nor waits"),
        ("/gang/research/gone", 404, "neither holds room nor waits"),
        ("/line?page=99999999999999999999", 200, "pretrain"),
        ("/line?page=&kind=&q=toaster", 200, "Nothing that waits matches."),
        ("/line?page=-1", 400, 'page is "-1": write a whole number'),
        ("/line?kind=toaster", 400, "choose from pod, gang"),
        ("/history?topic=100%25s", 400, 'topic is "100%s": choose from booking'),
        ("/line?namespce=a", 400, '"namespce" is no parameter'),
        ("?resource=unobtainium&by=nothing", 200, "No node has any."),
        ("/nodes?selector=a%3D%3D%3Db", 400, "is not a label selector"),
        ("/search?q=a&selector=a%3D%3D%3Db", 400, "is not a label selector"),
        ("/history?until=yesterday", 400, "is not a time such as"),
        ("/history?until=2001-01-01", 200, "Nothing like that is recorded."),
    ],
)
def test_a_mistaken_address_says_what_is_wrong(site, path, status, said):
    found, html = site.fetch(f"/cluster{path}")
    assert (found, said in html) == (status, True)


def test_it_fits_a_narrow_screen_and_follows_the_dark_scheme_and_no_part_needs_its_colour(site):
    page = site.browser
    page.set_window_size(400, 800)
    for path in (*VIEWS, *OBJECTS):
        site.open(f"/cluster{path}")
        widths = "const root = document.documentElement; return root.scrollWidth - root.clientWidth"
        assert page.execute_script(widths) == 0, path
    page.set_window_size(1280, 900)
    site.open("/cluster")
    patterns = "return [...document.querySelectorAll('#overall .swatch')].map(each => getComputedStyle(each))"
    images = page.execute_script(
        patterns + r".map(style => style.backgroundImage.replace(/rgba?\(.*?\)/g, ''))"
    )
    assert len(set(images)) == len(images) - 1 == 5  # running and free are plain: one dark, and one light

    def brightness():
        return int(page.find("body").value_of_css_property("background-color").split(",")[1])

    for scheme, is_light in (("dark", False), ("light", True)):
        page.prefer(scheme)
        eventually(lambda is_light=is_light: (brightness() > 128) == is_light)


def test_a_refresh_keeps_the_focus_the_typed_text_and_the_scroll(site):
    page = site.open("/cluster/holders?resource=cpu")
    page.find("[name=selector]").send_keys("pool")
    eventually(lambda: "selector=pool" in site.address and "postgres" not in page.text())
    link = page.find('#holders a[href$="/chat-9"]')
    page.execute_script("arguments[0].focus(); arguments[0].scrollIntoView({block: 'center'})", link)
    top = "return arguments[0].getBoundingClientRect().top"
    before = page.execute_script(top, link)
    assert page.execute_script("return scrollY") > 0
    site.cluster.create(pod("newcomer", 30, node="h100-0"))
    shows(page, "#holders", "newcomer")
    assert page.switch_to.active_element == link
    assert abs(page.execute_script(top, link) - before) < 2
    assert page.find("[name=selector]").get_attribute("value") == "pool"


def test_the_history_outlives_an_object(site):
    page = site.open("/cluster/request/default/finetune")
    site.cluster.delete("ProvisioningRequest", "evaluate")
    site.cluster.delete("ProvisioningRequest", "finetune")
    shows(page, "main", "neither holds room nor waits", "What happened")
    site.open("/cluster/history?topic=booking&q=finetune")
    assert set(page.texts("#entries tbody th")) == {"request default/finetune"}
    shows(page, "#reach", "lost when Redis loses its data")


def test_it_says_when_redis_is_away_and_when_the_cluster_is_empty(site):
    page = site.open("/cluster/health")
    shows(page, "main", "Berth is ready.", "Epoch", "decide", "watcher")
    site.open("/cluster")
    site.redis.stop()
    shows(page, "#notice", "Redis is away")
    assert "h100-0" in page.text()  # the last figures stay
    assert site.fetch("/cluster/line")[0] == 503
    site.cluster.wipe()
    site.redis.start()
    shows(page, "main", "The cluster has no nodes.")
    eventually(lambda: page.text("#notice") == "")
    assert site.open("/cluster/line").text(".empty") == "Nothing waits."
