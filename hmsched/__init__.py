from hmsched.errors import Error
from hmsched.graph import load
