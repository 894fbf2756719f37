"""Create an Infrai cron job that calls `mailcall serve`. Run it once.

Infrai documents no scheduled time in its call, so Mailcall's clock chooses the period.
"""

import json
import os
import sys
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

# Infrai documents no way to set a header either.
token = urlencode({"token": os.environ["MAILCALL_TOKEN"]})
job = {
    "name": "daily-report",
    # After the send time, in case Infrai's clock is ahead: an early call means the period before.
    "schedule": "5 7 * * *",
    "timezone": "UTC",
    "url": f"{os.environ['MAILCALL_URL']}/v1/reports/daily/runs?{token}",
    "retries": 3,
}
request = Request(
    f"{os.environ.get('INFRAI_URL', 'https://api.infrai.cc')}/v1/cron/create",
    data=json.dumps(job).encode(),
    headers={
        "Authorization": f"Bearer {os.environ['INFRAI_API_KEY']}",
        "Content-Type": "application/json",
    },
)
try:
    with urlopen(request, timeout=30) as response:
        answer = json.load(response)
except HTTPError as error:
    sys.exit(f"Infrai answered {error.code}: {error.read().decode()}")
if not answer["ok"]:
    sys.exit(f"Infrai refused: {answer['error']}")
print("Created the job", job["name"])
