"""How a shop checks an admission token, with PyJWT: python3 check_token.py SALE TOKEN"""

import os
import sys

import jwt

sale, token = sys.argv[1:]
try:
    claims = jwt.decode(
        token, os.environ["RUSHGATE_TOKEN_SECRET"], algorithms=["HS256"], audience=sale, options={"require": ["exp"]}
    )
except jwt.InvalidTokenError as error:
    sys.exit(f"not admitted: {error}")
# A token is good until it expires. To honour it only once, keep `jti` under a unique constraint.
print(claims["sub"], claims["jti"])
