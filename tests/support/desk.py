from tests.support.waiting import until


class Desk:
    """Rita's view of a real server, from now on."""

    def __init__(self, site):
        self.site, self.rita, self.agent = site, site["rita"], site["support-bot"]
        self.earlier = {review["id"] for review in self.agent.read("reviews?limit=1")["results"]}

    def reviews(self, state=None):
        """Oldest first."""
        found = []
        for review in self.agent.read("reviews?limit=12")["results"]:
            if review["id"] in self.earlier:
                break
            found += [review] if state in (None, review["state"]) else []
        return found[::-1]

    def waiting(self, count):
        return until(lambda: len(found := self.reviews("pending")) >= count and found, 30)

    def next(self):
        return self.waiting(1)[0]

    def approve(self, review=None, **changes):
        review = review or self.next()
        return self.rita.approve(review, arguments=review["arguments"] | changes).expect(200)

    def reject(self, review=None, reason="Too much."):
        return self.rita.reject(review or self.next(), reason=reason).expect(200)

    def answer(self, answer, review=None):
        return self.rita.approve(review or self.next(), answer=answer).expect(200)

    def outcomes(self):
        return [review["execution"]["state"] for review in self.reviews()]

    def cancel_all(self):
        for review in self.reviews("pending"):
            self.agent.act(review, "cancel")
