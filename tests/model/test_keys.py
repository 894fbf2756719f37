from mailcall.model.keys import Keys

KEYS = Keys(bytes(range(32)), "acme")
RUN = "real/weekly/2026-W33"


def test_the_recipes_never_change():
    """Ledgers hold these values: after a change, they would no longer know whom they mailed."""
    assert KEYS.send_key(RUN, "zoë") == "c8f95bf7fd9d6ef6d80dfc35d8095a1e"
    assert KEYS.row_key(RUN, 7) == "c8f95bf7a853ebc212fcee9380002540"
    assert KEYS.id_hash("zoë").hex() == "72209cfa8ae669926dc24be83839dd61"
    assert KEYS.address_hash("ann@example.com").hex() == "87966d445fb4b03a525be2d1924bfa85"


def test_every_part_of_a_send_key_counts():
    keys = [
        KEYS.send_key(RUN, "7"),
        KEYS.send_key(RUN, "07"),
        KEYS.row_key(RUN, 7),
        KEYS.send_key("real/weekly/2026-W34", "7"),
        Keys(KEYS.secret, "other").send_key(RUN, "7"),
        Keys(bytes(32), "acme").send_key(RUN, "7"),
    ]
    assert len(set(keys)) == len(keys)


def test_an_id_is_found_as_the_source_spelled_it():
    assert KEYS.person(" 42.0 ").id_hash == KEYS.id_hash("42")
    assert KEYS.person("42.5").id_hash == KEYS.id_hash("42.5")


def test_an_address_is_found_however_it_is_typed():
    typed = KEYS.person(" Ann <ANN@Bücher.de> ")
    assert typed.address_hash == KEYS.address_hash("ann@xn--bcher-kva.de")
