"""The SMTP mailer: `relay` logs in, `pool` shares connections, `transaction` sends one mail."""
