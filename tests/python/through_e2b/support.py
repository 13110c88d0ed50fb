import time


def key_of(token):
    return token.replace("hb_", "e2b_")


def point_at(service, token, patch):
    patch.setenv("E2B_API_URL", service.url)
    patch.setenv("E2B_SANDBOX_URL", service.url)
    patch.setenv("E2B_DOMAIN", "localhost")
    patch.setenv("E2B_API_KEY", key_of(token))


def eventually(look):
    """Returns the first result that is true. The limit only keeps a broken build from hanging the suite."""
    for _ in range(600):
        if found := look():
            return found
        time.sleep(0.1)
    raise AssertionError("it never happened")
