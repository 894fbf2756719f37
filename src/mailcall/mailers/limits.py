"""The largest mail that each provider takes, in bytes after encoding."""

MAX_BYTES = {
    "mailgun": 25_000_000,
    "postmark": 10_000_000,
    "resend": 40_000_000,
    "sendgrid": 30_000_000,
    "ses": 40_000_000,
}
